"""The runs that a pull request's description lists. Only a row's record is read: its cells are made from that."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from runcost_action.errors import DescriptionError
from runcost_action.publish import unrecorded
from runcost_action.publish.description import read_region
from runcost_action.publish.hidden_comments import BLOCK_MARK, NO_PULL_REQUEST, RECORD, block_mark, read_record
from runcost_action.render import figures, markdown
from runcost_action.render.markers import BLOCK, HISTORY
from runcost_action.report import Run

T = TypeVar("T")

NOT_COUNTED = "Not counted: "
_LONGEST_CELL = 300
_ANY_COMMENT = re.compile(r"<!--.*?(?:-->|$)")
_HARMLESS_RECORD = re.compile(r"<!-- (?:run|maybe):[\w+/= ]* -->", re.ASCII)
_TRACE_OF_RECORD = re.compile(r"<!--|-->")
_RULE = re.compile(r"[-: ]+")


class DamagedRow(NamedTuple):
    """A row whose record was changed or removed, or is of a newer format."""

    name: str = "an unreadable record"  # Markdown, as are the other cells.
    started: str = figures.UNKNOWN
    agent: str = figures.UNKNOWN
    prompt: str = figures.UNKNOWN
    output: str = figures.UNKNOWN
    cost: str = figures.UNKNOWN
    comment: str = ""


class RunList(NamedTuple):
    runs: tuple[Run, ...] = ()  # They may overlap, so count them through `count.overlap`.
    doubtful: tuple[Run, ...] = ()  # Blocks and rows that may be part of one of the runs.
    damaged: tuple[DamagedRow, ...] = ()
    copied: int = 0  # How many records came with text copied from another pull request. They are left out.

    @property
    def unreadable(self) -> int:
        """How many rows may hold cost that `runs` lacks."""
        return len(self.doubtful) + len(self.damaged)


def read_runs(body: str, pull_request: int) -> RunList:
    """Everything that a description says was spent. It never raises."""
    try:
        listed, block = read_description(body, pull_request)
    except DescriptionError:
        return RunList(damaged=(DamagedRow(),))
    return with_block(listed, block)


def read_description(body: str, pull_request: int) -> tuple[RunList, Run | None]:
    """The list, and the block's run if the block is not the one that was written with that list."""
    block, history = read_region(body, BLOCK) or "", read_region(body, HISTORY) or ""
    listed = _parse(history.removeprefix(HISTORY.start).removesuffix(HISTORY.end), pull_request)
    if block_mark(block) not in history:
        return listed, unrecorded.block_run(block)
    lost_only_run = not listed.runs and [row._replace(comment="") for row in listed.damaged] == [DamagedRow()]
    if lost_only_run and (run := unrecorded.block_run(block)):  # The block shows what the record held.
        return RunList(), run
    return listed, None


def joined(one: RunList, other: RunList) -> RunList:
    doubtful = _each_once([*one.doubtful, *other.doubtful])
    runs = _each_once(run for run in [*one.runs, *other.runs] if run not in doubtful)
    return RunList(runs, doubtful, _each_once([*one.damaged, *other.damaged]), max(one.copied, other.copied))


def with_runs(listed: RunList, runs: Sequence[Run]) -> RunList:
    """Add runs. A row that was made from a block is dropped if they hold it, and set aside as doubtful if they may."""
    recorded = [run for run in listed.runs if not unrecorded.is_from_block(run)]
    blocks = [run for run in listed.runs if unrecorded.is_from_block(run)]
    # A block is older than the list, so a run that started after the list's first cannot hold it.
    first_start = min((run.started_at for run in recorded if run.started_at), default=None)
    old_enough = [run for run in runs if not (first_start and _started_after(run, first_start))]
    doubtful = [*listed.doubtful, *(block for block in blocks if unrecorded.may_be_part_of(block, old_enough))]
    found = [block for block in (*blocks, *listed.doubtful) if any(unrecorded.same_tokens(block, run) for run in runs)]
    found += [block for block in blocks if unrecorded.is_shown_by(block, old_enough)]
    found += [block for block in blocks if unrecorded.is_patchmills_for(block, old_enough)]
    found += unrecorded.format_1_rows_within(listed.runs, runs)
    return listed._replace(
        runs=_each_once([*(run for run in listed.runs if run not in found and run not in doubtful), *runs]),
        doubtful=_each_once(block for block in doubtful if block not in found),
    )


def set_aside(listed: RunList, runs: Sequence[Run], known: Sequence[Run]) -> RunList:
    """Stop counting these of the listed runs. They stay as doubtful rows, unless a known run has their very tokens."""
    doubtful = [run for run in runs if not any(unrecorded.same_tokens(run, other) for other in known)]
    return listed._replace(
        runs=tuple(run for run in listed.runs if run not in runs), doubtful=_each_once([*listed.doubtful, *doubtful])
    )


def with_block(listed: RunList, block: Run | None) -> RunList:
    """A block that has no record becomes a row, unless it is or may be one of the listed runs."""
    if block is None or unrecorded.is_shown_by(block, listed.runs):
        return listed
    if any(unrecorded.same_tokens(block, row) for row in listed.doubtful):
        return listed
    if unrecorded.may_be_part_of(block, listed.runs):
        return listed._replace(doubtful=_each_once([*listed.doubtful, block]))
    return listed._replace(runs=(block, *listed.runs))


def _started_after(run: Run, time: datetime) -> bool:
    """A span with no times may reach back any distance, whatever its run's date."""
    return run.started_at is not None and run.started_at > time and all(span.start for span in run.spans)


def _parse(text: str, pull_request: int) -> RunList:
    runs, doubtful, damaged, copied = [], [], [], 0
    for raw_line in text.split("\n"):
        line = BLOCK_MARK.sub("", " ".join(raw_line.split()))
        records = [read_record(comment) for comment in RECORD.finditer(line)]
        for record in filter(None, records):
            if record.pull_request not in (pull_request, NO_PULL_REQUEST):
                copied += 1
            elif record.kind == "run":
                runs.append(record.run)
            else:
                doubtful.append(record.run)
        if any(records):
            if not all(records) or _TRACE_OF_RECORD.search(RECORD.sub("", line)):  # Several rows on one line.
                damaged.append(DamagedRow())
        elif run := unrecorded.format_1_run(markdown.cells(line)):
            runs.append(run)
        elif _is_a_runs_row(line):
            damaged.append(_damaged_row(line))
    if copied and not runs:
        return RunList(copied=copied)
    return RunList(_each_once(runs), _each_once(doubtful), _each_once(damaged), copied)


def _is_a_runs_row(line: str) -> bool:
    if _TRACE_OF_RECORD.search(line):
        return True
    cells = markdown.cells(line)
    is_heading = cells[:1] == ["Run"] and "Prompt tokens" in cells
    return bool(cells) and not is_heading and cells[0] != "**Total**" and not all(map(_RULE.fullmatch, cells))


def _damaged_row(line: str) -> DamagedRow:
    """Keeps what a reader could see of the row, and its comment if that is still safe to write back."""
    comment = match[0] if (match := _HARMLESS_RECORD.search(line)) else ""
    visible = _ANY_COMMENT.sub("", line).replace("<", "").replace("-->", "")
    cells = [cell[:_LONGEST_CELL].rstrip("\\ ") for cell in markdown.cells(visible)]
    if len(cells) == 4:  # Format 1 has no date or agent.
        cells[1:1] = [figures.UNKNOWN, figures.UNKNOWN]
    if len(cells) != 6:
        return DamagedRow(comment=comment)
    name, started, agent, prompt, output, cost = cells
    return DamagedRow(name.removeprefix(NOT_COUNTED), started, agent, prompt, output, cost, comment)


def _each_once(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
