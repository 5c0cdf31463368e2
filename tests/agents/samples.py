"""Ways to rearrange the agents' sample logs and to look at what comes of them."""

import shutil

from runcost_action import summary
from runcost_action.page.narration import Narration
from runcost_action.runs import Selection
from runcost_action.sources.files import Source
from runcost_action.transcript import Message
from tests.logs import FIXTURES

SAMPLES = FIXTURES / "agents"


def copy(pattern, target):
    """Copies the sample files or folders that a glob matches into `target`."""
    target.mkdir(parents=True, exist_ok=True)
    found = list(SAMPLES.glob(pattern))
    assert found, pattern
    for path in found:
        (shutil.copytree if path.is_dir() else shutil.copy)(path, target / path.name)
    return target


def tokens(totals):
    return totals.prompt_tokens, totals.output_tokens


def by_stage(report):
    return {stage.stage: tokens(stage) for stage in report.stages}


def told(path):
    """For each step, its messages as (kind, text) and its tool calls as (label, state)."""
    reading = summary.read_sources([Source(str(path))], Selection())
    sessions = summary.count(reading, allow_partial=False, estimate_missing_cost=False).sessions
    return [
        [(e.kind, e.text) if isinstance(e, Message) else (e.label, e.state) for part in parts for e in part.entries]
        for parts in Narration().tell(sessions, reading)
    ]
