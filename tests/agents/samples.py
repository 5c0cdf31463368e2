"""Ways to rearrange the agents' sample logs, and to look at what is made of them."""

import shutil

import pytest

from runcost_action import summarize
from runcost_action.files.listing import Source
from runcost_action.load import scan
from runcost_action.load.reading import read_sources
from runcost_action.runs.choosing import Selection
from tests.logs import FIXTURES, expected

SAMPLES = FIXTURES / "agents"


def recorded(*paths, **options):
    """A report with only the costs that the agent recorded."""
    return summarize(*paths, estimate_missing_cost=False, **options)


def sample_path(folder, case):
    """A sample is a folder or a single file."""
    return next(path for end in ("", ".jsonl", ".db") if (path := FIXTURES / folder / (case + end)).exists())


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


def upload(root, places):
    """Copies sample files or folders, each given by a glob, to the place that is its key."""
    for place, pattern in places.items():
        (source,) = SAMPLES.glob(pattern)
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, root / place)
    return root


def figures(totals):
    cost = totals.estimated_cost_usd
    return totals.prompt_tokens, totals.output_tokens, None if cost is None else round(cost, 9)


def true_figures(case):
    truth = expected("agents", case)
    truth |= truth.get("inLogs", {})
    return truth["promptTokens"], truth["outputTokens"], truth["recordedCostUsd"]


def true_stages(case):
    return {name: tuple(stage.values()) for name, stage in expected("agents", case)["stages"].items()}


def by_model(report):
    return {row.model: figures(row) for stage in report.stages for row in stage.models}


def usage_of(path):
    reading = read_sources([Source(str(path))], Selection())
    return [usage for sessions in reading.sessions for session in sessions for usage in session.usage]


def summarize_in_pieces(path, piece_bytes):
    """Cuts the files small, as a large input would be."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "PIECE_BYTES", piece_bytes)
        return summarize(path)
