"""Which steps the page shows, and what it knows of each."""

import hashlib
from collections import Counter
from typing import NamedTuple

from runcost_action.agents.shared.transcript import Transcript
from runcost_action.count.accounts import Accounts
from runcost_action.load.reading import Reading
from runcost_action.page.charts import context_series
from runcost_action.page.narration import Narration
from runcost_action.report import Step

MAX_STEPS = 500


class ShownStep(NamedTuple):
    id: str  # Stays the same while the logs grow, which is how a live page keeps its place.
    rank: int  # 0 is the first to be given space.
    step: Step
    series: list[int]
    transcripts: list[Transcript] | None  # None if the page had no room for them.


def shown_steps(accounts: Accounts, reading: Reading, narration: Narration) -> list[ShownStep]:
    """In the report's order."""
    steps, sessions = accounts.report.steps, accounts.sessions
    newest = max(range(len(sessions)), key=lambda index: sessions[index].started or 0, default=None)
    importance = [_importance(step, is_newest=index == newest) for index, step in enumerate(steps)]
    ranked = sorted(range(len(steps)), key=importance.__getitem__, reverse=True)[:MAX_STEPS]
    told = narration.tell([sessions[index] for index in ranked], reading) if sessions else None
    shown, seen = [], Counter[object]()
    for index, rank in sorted((index, rank) for rank, index in enumerate(ranked)):
        session = sessions[index] if sessions else None
        origin = session and (session.file.source, session.file.name, *(key for _, key in session.transcripts[:1]))
        seen[origin] += 1
        name = hashlib.sha256(ascii((origin, seen[origin])).encode()).hexdigest()[:10]
        series = context_series(steps[index], session)
        shown.append(ShownStep(f"s{name}", rank, steps[index], series, told[rank] if told else []))
    return shown


def _importance(step: Step, *, is_newest: bool) -> tuple[bool, float, int]:
    """A step that may still be running comes first, since its cost is not known yet."""
    may_be_running = step.outcome == "unfinished" or (is_newest and step.outcome is None)
    return may_be_running, step.cost.amount if step.cost else 0, step.tokens.prompt if step.tokens else 0
