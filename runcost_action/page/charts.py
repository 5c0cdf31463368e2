"""The geometry of the charts, in percent of their width and height."""

from typing import NamedTuple

from runcost_action.agents.shared.session import Session
from runcost_action.render.rows import stage_shares
from runcost_action.report import Stage, Step, Table

_MAX_POINTS = 80
_MAX_SLICES = 6  # The style sheet has this many colours.


class Slice(NamedTuple):
    stage: Stage
    start: float
    share: float


def scaled(part: float, whole: float) -> float:
    """Agents have reported five times a full context, which must not draw outside the chart."""
    return round(100 * (min(part, whole) / whole), 2) if whole else 0


def context_series(step: Step, session: Session | None) -> list[int]:
    """How full the context was over a step: the log's readings, else each response's prompt, else the last reading."""
    if session and session.readings:
        return session.readings
    responses = (usage for usage in session.usage if usage.pricing and usage.pricing.one_response) if session else ()
    prompts = [size for usage in responses if (size := usage.prompt)]
    return prompts if len(prompts) > 1 or not step.context else [step.context.used]


def outline(series: list[int], top: int) -> str:
    """The points of a line through two or more readings. A long series is thinned, keeping its ends and peaks."""
    last, stride = len(series) - 1, len(series) // _MAX_POINTS + 1
    stretches = (range(start, min(start + stride, last)) for start in range(0, last, stride))
    kept = sorted({0, last, *(max(stretch, key=series.__getitem__) for stretch in stretches)})
    return " ".join(f"{scaled(index, last):g},{100 - scaled(series[index], top):.1f}" for index in kept)


def slices(table: Table) -> list[Slice]:
    """The costliest stages, side by side in the table's order."""
    shares = stage_shares(table)
    largest = {stage.stage for stage, _ in sorted(shares, key=lambda item: -item[1])[:_MAX_SLICES]}
    found, start = [], 0.0
    for stage, share in shares:
        if stage.stage in largest:
            found.append(Slice(stage, start, share))
            start += share
    return found
