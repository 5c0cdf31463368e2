"""The workflow job's summary page."""

from runcost_action.count.budget import Verdict
from runcost_action.render import block, figures, markdown, rows
from runcost_action.report import Report, Totals
from runcost_action.stages import stage_label

# With names cut short, these keep any summary far below GitHub's 1 MiB.
_MOST_ROWS = 300
_MOST_STEPS = 100
_MOST_BARS = 20
_BAR_WIDTH = 20


def render_summary(report: Report, title: str, verdict: Verdict) -> str:
    facts = [headline(report)]
    if share := rows.cache_share(report):
        facts.append(f"{share} of prompt tokens read from cache")
    if report.latest:
        facts.append(figures.plural(len(report.runs), "run"))
    if sum(len(stage.models) for stage in report.stages) <= _MOST_ROWS:
        detail = rows.Detail.MODELS
    else:
        detail = rows.Detail.STAGES if len(report.stages) <= _MOST_ROWS else rows.Detail.TOTAL
    paragraphs = [
        f"## {markdown.sentence(title)}",
        " · ".join(facts),
        *block.remarks(report, verdict),
        block.render_table(report, detail),
        *["The saved report has the rows that do not fit here."] * (detail is not rows.Detail.MODELS),
        *_chart(report),
        *_steps(report),
        f"_{block.note(report)}_",
    ]
    return "\n\n".join(paragraphs) + "\n"


def headline(totals: Totals) -> str:
    prompt, output, cost = rows.cells(totals)
    cost = "Cost not recorded" if cost == figures.UNKNOWN else markdown.cost(cost)
    return f"**{cost}** · {prompt} prompt tokens · {output} output tokens"


def _chart(report: Report) -> list[str]:
    shares = rows.stage_shares(report)
    if not shares:
        return []
    if len(shares) > _MOST_BARS:
        shares = sorted(shares, key=lambda pair: -pair[1])[:_MOST_BARS]
    lines = markdown.head(["Stage", "Share of the cost", "Percent"], names=2)
    for stage, share in shares:
        bar = "█" * round(share * _BAR_WIDTH) or "▏"
        lines.append(markdown.row([markdown.name(stage_label(stage.stage)), bar, figures.percent(share, 1)]))
    return ["### Cost by stage", "\n".join(lines)]


def _steps(report: Report) -> list[str]:
    if not report.steps:
        return []
    lines = markdown.head(rows.STEP_HEADINGS, names=4)
    for index in rows.costliest(report.steps, _MOST_STEPS):
        name, stage, model, *plain, cost = rows.step_cells(report.steps[index])
        lines.append(markdown.row([*map(markdown.name, (name, stage, model)), *plain, markdown.cost(cost)]))
    shortened = [f"These are the {_MOST_STEPS} costliest of {len(report.steps):,} steps."]
    return ["### Steps", *shortened * (len(report.steps) > _MOST_STEPS), "\n".join(lines)]
