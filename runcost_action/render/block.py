"""The block in a pull request's description."""

from runcost_action.count.budget import Verdict
from runcost_action.render import markdown
from runcost_action.render.markers import BLOCK
from runcost_action.render.rows import Detail, Row, headings, table_rows
from runcost_action.render.verdict import budget_lines
from runcost_action.report import Report, Table

_MOST_LINES = 20
_PROMPT_NOTE = "Prompt tokens include uncached input, cache reads, and cache writes."
_PI_NOTE = "Cost is an estimate based on Pi's recorded model pricing and includes parent and subagent sessions."


def title_of(report: Report, title: str) -> str:
    """The user's title, or else one that names the agent."""
    if title:
        return title
    if _is_patchmills(report):
        return "Patchmill run cost"
    return f"{report.agents[0]} run cost" if len(report.agents) == 1 else "Agent run cost"


def render_block(report: Report, title: str, verdict: Verdict, detail: Detail = Detail.MODELS) -> str:
    paragraphs = [
        BLOCK.start,
        f"## {markdown.sentence(title_of(report, title))}",
        render_table(report.latest or report, detail),
        f"_{note(report)}_",
        *remarks(report, verdict),
        BLOCK.end,
    ]
    return "\n\n".join(paragraphs)


def render_table(table: Table, detail: Detail) -> str:
    return "\n".join([*markdown.head(headings(table), names=2), *map(_line, table_rows(table, detail))])


def note(report: Report) -> str:
    if _is_patchmills(report):
        return f"{_PROMPT_NOTE} {_PI_NOTE}"
    *others, last = map(markdown.name, report.agents[:_MOST_LINES])
    agents = f"{', '.join(others)} and {last}" if others else last
    return f"{_PROMPT_NOTE} The figures come from the logs of {agents}; cost is an estimate, not an invoice."


def remarks(report: Report, verdict: Verdict) -> list[str]:
    """A paragraph for the budget's verdict and one for the notices, where there are any."""
    notices = "\n".join(f"- {markdown.sentence(notice.message)}" for notice in report.notices[:_MOST_LINES])
    return [*verdict_paragraphs(verdict), *[notices] * bool(notices)]


def verdict_paragraphs(verdict: Verdict) -> list[str]:
    return budget_lines(verdict, markdown.name, bold="**")


def _is_patchmills(report: Report) -> bool:
    """Patchmill runs Pi, and its own saved figures name no agent."""
    return set(report.agents) <= {"Pi"}


def _line(row: Row) -> str:
    stage = markdown.name(row.stage) + (" subtotal" if row.kind == "subtotal" else "")
    cells = [stage, markdown.name(row.model), row.prompt, row.output, markdown.cost(row.cost)]
    return markdown.row(f"**{cell}**" if cell and row.kind in ("subtotal", "total") else cell for cell in cells)
