"""The block in a pull request's description."""

from collections.abc import Callable

from runcost_action.budget import Check, Verdict
from runcost_action.description import BLOCK
from runcost_action.model import USD, Cost, Report, Table
from runcost_action.render import figures, markdown
from runcost_action.render.rows import Detail, Row, headings, table_rows
from runcost_action.stages import stage_label

_MOST_LINES = 20
_PROMPT_NOTE = "Prompt tokens include uncached input, cache reads, and cache writes."
_PI_NOTE = "Cost is an estimate based on Pi's recorded model pricing and includes parent and subagent sessions."


def render_block(report: Report, title: str, verdict: Verdict, detail: Detail = Detail.MODELS) -> str:
    paragraphs = [
        BLOCK.start,
        f"## {markdown.sentence(title)}",
        render_table(report.latest or report, detail),
        f"_{note(report)}_",
        *remarks(report, verdict),
        BLOCK.end,
    ]
    return "\n\n".join(paragraphs)


def render_table(table: Table, detail: Detail) -> str:
    return "\n".join([*markdown.head(headings(table), names=2), *map(_line, table_rows(table, detail))])


def note(report: Report) -> str:
    if set(report.agents) <= {"Pi"}:
        return f"{_PROMPT_NOTE} {_PI_NOTE}"
    *others, last = map(markdown.name, report.agents[:_MOST_LINES])
    agents = f"{', '.join(others)} and {last}" if others else last
    return f"{_PROMPT_NOTE} The figures come from the logs of {agents}; cost is an estimate, not an invoice."


def remarks(report: Report, verdict: Verdict) -> list[str]:
    """The budget's verdict and the notices as one list, if there are any."""
    lines = budget_lines(verdict, markdown.name, bold="**")
    lines += [markdown.sentence(notice.message) for notice in report.notices[:_MOST_LINES]]
    return ["\n".join(f"- {line}" for line in lines)] if lines else []


def budget_lines(verdict: Verdict, name: Callable[[str], str] = figures.short_name, bold: str = "") -> list[str]:
    """One line: the checks that decide the verdict."""
    checks = [check for check in verdict.checks if check.standing == verdict.standing] or verdict.checks
    lead = {"over": "Over budget", "within": "Within budget", "unknown": "Budget not confirmed"}[verdict.standing]
    details = "; ".join(_comparison(check, name) for check in checks[:_MOST_LINES])
    return [f"{bold}{lead}:{bold} {details}."] if checks else []


def _comparison(check: Check, name: Callable[[str], str]) -> str:
    subject = "total" if check.stage is None else name(stage_label(check.stage))
    limit = figures.money(Cost(check.limit, USD), 2 if round(check.limit, 2) == check.limit else 4)
    usd = check.spent.estimated_cost_usd
    if not usd and check.standing == "unknown":
        return f"{subject} unknown of {limit}"
    at_least = "at least " if check.standing == "unknown" or not check.spent.complete else ""
    return f"{subject} {at_least}{'~' * check.spent.list_price}{figures.money(Cost(usd or 0, USD))} of {limit}"


def _line(row: Row) -> str:
    stage = markdown.name(row.stage) + (" subtotal" if row.kind == "subtotal" else "")
    cells = [stage, markdown.name(row.model), row.prompt, row.output, markdown.cost(row.cost)]
    return markdown.row(f"**{cell}**" if cell and row.kind in ("subtotal", "total") else cell for cell in cells)
