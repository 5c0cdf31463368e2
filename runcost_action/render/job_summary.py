"""The workflow job's summary page. It leads with the total, and leaves out a table that would only repeat it."""

from datetime import timezone

from runcost_action.count.budget import Verdict
from runcost_action.render import block, figures, markdown, rows
from runcost_action.render.drivers import driver_sentences
from runcost_action.report import Report, Totals
from runcost_action.stages import stage_label

# With names cut short, these keep any summary far below GitHub's 1 MiB.
_MOST_ROWS = 300
_MOST_STEPS = 100


def render_summary(report: Report, title: str, verdict: Verdict) -> str:
    paragraphs = [
        f"## {markdown.sentence(title)}",
        " · ".join([headline(report), *_facts(report)]),
        *block.remarks(report, verdict),
        *driver_sentences(report),  # A paragraph each, since GitHub may take two dollar signs for maths.
        *_models(report),
        *_steps(report),
        f"_{block.note(report)}_",
    ]
    return "\n\n".join(paragraphs) + "\n"


def headline(totals: Totals) -> str:
    prompt, output, cost = rows.cells(totals)
    cost = "Cost not recorded" if cost == figures.UNKNOWN else markdown.cost(cost)
    return f"**{cost}** · {prompt} prompt tokens · {output} output tokens"


def _facts(report: Report) -> list[str]:
    """What the tables would say, when they have a single row and are left out."""
    facts = []
    models = [row.model for stage in report.stages for row in stage.models]
    if len(models) == 1:
        facts.append(markdown.name(models[0]))
    if len(report.steps) == 1:
        step = report.steps[0]
        if step.tool_calls is not None:
            facts.append(figures.plural(step.tool_calls, "tool call"))
        if step.context:
            facts.append(f"context {figures.context(step.context)}".replace(" · ", ", "))  # It is one fact.
    if report.duration_ms:
        facts.append(figures.duration(report.duration_ms))
    if report.latest:
        facts.append(figures.plural(len(report.runs), "run"))
    return facts


def _models(report: Report) -> list[str]:
    spent: list[tuple[str, str, Totals]] = [(s.stage, row.model, row) for s in report.stages for row in s.models]
    if len(spent) < 2:
        return []
    lines = markdown.head([*rows.headings(report), "Share"], names=2)
    for index in rows.costliest([totals.estimated_cost_usd for *_, totals in spent], _MOST_ROWS):
        stage, model, totals = spent[index]
        prompt, output, cost = rows.cells(totals)
        names = markdown.name(stage_label(stage)), markdown.name(model)
        lines.append(markdown.row([*names, prompt, output, markdown.cost(cost), _share(totals, report)]))
    return [*_left_out(len(spent), _MOST_ROWS, "rows"), "\n".join(lines)]


def _share(part: Totals, whole: Totals) -> str:
    share = rows.share_of(part, whole)
    return figures.UNKNOWN if share is None else figures.percent(share, 1)


def _steps(report: Report) -> list[str]:
    if len(report.steps) < 2:
        return []
    lines = markdown.head(rows.step_headings(timezone.utc), names=rows.STEP_TEXT_COLUMNS)
    for step in rows.costliest_steps(report.steps, _MOST_STEPS):
        name, stage, model, *plain, cost = rows.step_cells(step, timezone.utc)
        lines.append(markdown.row([*map(markdown.name, (name, stage, model)), *plain, markdown.cost(cost)]))
    table = "\n\n".join([*_left_out(len(report.steps), _MOST_STEPS, "steps"), "\n".join(lines)])
    return [f"<details>\n<summary>{len(report.steps):,} steps</summary>\n\n{table}\n\n</details>"]


def _left_out(count: int, most: int, noun: str) -> list[str]:
    if count <= most:
        return []
    return [f"These are the {most} costliest of {count:,} {noun}. The saved report has them all."]
