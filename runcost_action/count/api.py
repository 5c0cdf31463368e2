"""Reads an input and counts it. The action, the CLI and the Python API all start here."""

import logging
import os
from functools import partial
from typing import Literal

from msgspec.structs import replace

from runcost_action.count.accounts import Accounts, Estimate, account
from runcost_action.count.notices import NO_COST, NO_PRICE, NO_PRICE_LIST
from runcost_action.errors import SettingError
from runcost_action.files.listing import Source, check_unchanged, closing_archives, list_files
from runcost_action.load import workers
from runcost_action.load.reading import Reading, read
from runcost_action.report import Report
from runcost_action.runs.choosing import Selection

logger = logging.getLogger(__name__)

Scope = Literal["run", "pull-request"]


def summarize(
    *paths: str | os.PathLike[str],
    agent_run: str | None = None,
    scope: Scope = "run",
    allow_partial: bool = False,
    estimate_missing_cost: bool = False,
) -> Report:
    """Total the logs in some folders, zips or files. Raises `RunCostError` when there is no report to give."""
    if not paths or scope not in ("run", "pull-request"):
        raise SettingError("summarize() needs a path and a known scope.", 'The scope is "run" or "pull-request".')
    selection = Selection(agent_run=agent_run or "", whole_pull_request=scope == "pull-request")
    with closing_archives():
        reading = read_sources([Source(os.fspath(path)) for path in paths], selection)
        return count(reading, allow_partial=allow_partial, estimate_missing_cost=estimate_missing_cost).report


def read_sources(sources: list[Source], selection: Selection, progress: workers.Progress = lambda *_: None) -> Reading:
    files = list_files(sources)
    reading = read(sources, files, selection, partial(workers.scan_files, progress=progress))
    check_unchanged(sources, files)
    logger.info("Logs read: %d. Other files passed over: %d.", len(reading.logs), reading.passed_over)
    return reading


def count(reading: Reading, *, allow_partial: bool, estimate_missing_cost: bool) -> Accounts:
    estimate, why_no_cost = None, NO_COST
    if estimate_missing_cost and any(u.cost is None for group in reading.sessions for s in group for u in s.usage):
        estimate = _price_list()
        why_no_cost = NO_PRICE if estimate else NO_PRICE_LIST
        reading = reading if estimate else replace(reading, caveats=[*reading.caveats, NO_PRICE_LIST])
    accounts = account(reading, allow_partial=allow_partial, estimate=estimate, why_no_cost=why_no_cost)
    for file, caveat in reading.unread[:5]:
        logger.warning("%s was not read. %s", file.name, caveat.message)
    return accounts


def _price_list() -> Estimate | None:
    try:
        from runcost_action.count.prices import list_price
    except ImportError as error:
        logger.info("%s", error)
        return None
    return list_price
