"""The list of a pull request's runs, which is kept in its description and nowhere else.

Each row ends in a comment with the run's identity and its unrounded cost. A row is accepted only if its visible
figures are the ones that its comment gives.
"""

import hashlib
import math
import re
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from msgspec.structs import replace

from runcost_action.count.sums import cost_fields, sum_of
from runcost_action.errors import DescriptionError
from runcost_action.render import figures, markdown
from runcost_action.render.markers import HISTORY
from runcost_action.render.rows import cells
from runcost_action.report import Run, Totals

MOST_ROWS = 100
_OPEN_ROWS = 10
_HEAD = markdown.head(["Run", "Prompt tokens", "Output tokens", "Estimated cost"], names=1)
_ROW = re.compile(
    r"\| ((?:\\\||[^|])+) \| ([^|]+) \| ([^|]+) \| (.+) <!-- ([0-9a-f/,]+) ([cltu]+|n)((?: [^ <]+)*) --> \|"
)
# The lines around the rows. None has a comment, so no row can pass for one.
_FRAME = re.compile(
    r"(?!.*<!--)(?:\|[-:| ]+\||\| (?:Run|\*\*Total\*\*) \|.*|\*\*Pull request total.*|</?details>|<summary>.*|)"
)
# A letter for each of a row's flags that differs from a plain run's.
_FLAGS = {"c": ("complete", False), "t": ("tokens_complete", False), "l": ("list_price", True), "u": ("unpriced", True)}


class Identity(NamedTuple):
    """Short hashes. A run without an id, or one known only by its totals, has an empty one."""

    run: str
    responses: str

    def is_same(self, other: "Identity") -> bool:
        if self.run and other.run:
            return self.run == other.run
        return bool(self.responses) and self.responses == other.responses


class Row(NamedTuple):
    label: str  # Markdown.
    identities: tuple[Identity, ...]  # Several, once old rows have been folded into one.
    totals: Totals


def row_for(run: Run, url: str | None) -> Row:
    identity = Identity(_short_hash(run.id), _short_hash(run.fingerprint))
    label = markdown.name(run.id or "") or f"run-{identity.responses or 'saved'}"
    link = f"[{label}]({quote(url, safe=':/%')})" if url else label
    return Row(link, (identity,), Totals(**sum_of([run])))


def merge(rows: list[Row], new_rows: list[Row]) -> list[Row]:
    """Add the runs that are not listed yet, and bring those that are up to date."""
    merged = list(rows)
    for new in new_rows:
        index = next((index for index, row in enumerate(merged) if _is_listed(new, row)), None)
        if index is None:
            merged.append(new)
            continue
        old, (run, responses) = merged[index], new.identities[0]
        if len(old.identities) == 1 and (responses or not old.identities[0].responses):  # Logs beat saved totals.
            identity = Identity(run or old.identities[0].run, responses)
            merged[index] = Row(old.label if old.label.endswith(")") else new.label, (identity,), new.totals)
        elif run and responses and any(run == i.run and i.responses not in ("", responses) for i in old.identities):
            # The run has gone on since it was folded, and its share of that row is no longer known.
            merged[index] = old._replace(totals=replace(old.totals, complete=False, tokens_complete=False))
    return merged


def restore(rows: list[Row], seen: list[Row]) -> list[Row]:
    """Put back rows that were there a moment ago, and that another writer's stale copy has dropped."""
    for row in seen:
        own = set(row.identities)
        if len(own) == 1:
            rows = rows if any(_is_listed(row, other) for other in rows) else [*rows, row]
        elif not own <= {identity for other in rows for identity in other.identities}:
            rows = [other for other in rows if not own.issuperset(other.identities)]
            if any(own.intersection(other.identities) for other in rows):
                raise DescriptionError(
                    "Another job rewrote the description's list of runs, and dropped some that cannot be put back.",
                    "Restore the list from the description's edit history, and give the jobs a `concurrency` group.",
                )
            rows = [row, *rows]
    return rows


def fold(rows: list[Row], most: int) -> list[Row]:
    """At most `most` rows: the oldest become one, which still remembers the runs in it."""
    if len(rows) <= most:
        return rows
    old, recent = rows[: len(rows) - most + 1], rows[len(rows) - most + 1 :]
    identities = tuple(identity for row in old for identity in row.identities)
    return [Row(f"{len(identities):,} earlier runs", identities, total(old)), *recent]


def total(rows: list[Row]) -> Totals:
    return Totals(**sum_of([row.totals for row in rows]))


def headline(rows: list[Row]) -> str:
    runs = figures.plural(sum(len(row.identities) for row in rows), "run")
    summed = total(rows)
    legend = ", with list-price estimates" if summed.list_price else ""
    return f"**Pull request total: {markdown.cost(figures.cost_of(summed))}** over {runs}{legend}"


def render(rows: list[Row]) -> str:
    total_row = markdown.row(f"**{cell}**" for cell in ("Total", *_cells(total(rows))))
    table = "\n".join([*_HEAD, *map(_line, rows), total_row])
    if len(rows) > _OPEN_ROWS:
        table = f"<details>\n<summary>Runs</summary>\n\n{table}\n\n</details>"
    return "\n\n".join([HISTORY.start, headline(rows), table, HISTORY.end])


def parse(region: str | None) -> list[Row]:
    inside = (region or "").removeprefix(HISTORY.start).removesuffix(HISTORY.end)
    lines = [" ".join(line.split()) for line in inside.split("\n")]
    rows: list[Row] = []
    listed: set[Identity] = set()
    for line in lines:
        if not _FRAME.fullmatch(line):
            row = _parse_row(line)
            if row is None or listed.intersection(row.identities):
                raise DescriptionError(
                    f"A row in the description's list of runs was edited or repeated: {line[:60]!r}.",
                    "Restore it from the description's edit history, or delete the row, and run this again.",
                )
            rows.append(row)
            listed.update(filter(any, row.identities))
    return rows


def _is_listed(new: Row, row: Row) -> bool:
    if any(new.identities[0].is_same(identity) for identity in row.identities):
        return True
    # A run that only finished another has that one's totals under an id of its own, and no responses.
    only_totals = not (new.identities[0].responses and row.identities[0].responses)
    return only_totals and _cells(new.totals) == _cells(row.totals)


def _line(row: Row) -> str:
    *tokens, cost = _cells(row.totals)
    identities = ",".join(map("/".join, row.identities))
    flags = "".join(letter for letter, (field, value) in _FLAGS.items() if getattr(row.totals, field) == value)
    amounts = "".join(f" {c.amount!r}:{quote(c.currency, safe='').replace('-', '%2D')}" for c in row.totals.costs)
    return markdown.row([row.label, *tokens, f"{cost} <!-- {identities} {flags or 'n'}{amounts} -->"])


def _parse_row(line: str) -> Row | None:
    if not (match := _ROW.fullmatch(line)):
        return None
    try:
        prompt, output = (
            None if text == figures.UNKNOWN else int(re.sub("[≥, ]", "", text)) for text in match.group(2, 3)
        )
        amounts = {unquote(code): [float(amount)] for amount, code in (item.split(":") for item in match[7].split())}
        identities = tuple(Identity(*pair.split("/")) for pair in match[5].split(","))
        flags: dict[str, Any] = dict(_FLAGS[letter] for letter in match[6].strip("n"))
    except (ValueError, TypeError, KeyError):
        return None
    if not all(0 <= value < math.inf for value in (prompt or 0, output or 0, *(pair[0] for pair in amounts.values()))):
        return None
    row = Row(
        match[1],
        identities,
        Totals(prompt_tokens=prompt, output_tokens=output, **cost_fields(amounts), **flags),
    )
    return row if _line(row) == line else None


def _cells(totals: Totals) -> tuple[str, str, str]:
    prompt, output, cost = cells(totals)
    return prompt, output, markdown.cost(cost)


def _short_hash(text: str | None) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8] if text else ""
