"""Patchmill's runs, put together from where its files lie and what its records say."""

import re
from typing import Any

from msgspec.structs import replace

from runcost_action.agents.shared.contract import Log, time_in_name
from runcost_action.agents.shared.session import RunInfo, epoch_ms
from runcost_action.report import Outcome
from runcost_action.runs.patchmill_records import Fact, Result, State
from runcost_action.runs.paths import Place

RECORD_MARKERS = (
    "stage level time, runCostReport, issueNumber, piSessionPath, prUrl status, status=no-issue, sessions runId"
)
MERGED = "merged"
_OUTCOMES: dict[str | None, Outcome] = {"pr-created": "completed", MERGED: "completed", "completed": "completed"}
_OUTCOMES |= {"error": "failed", "blocked": "failed", "development-environment-not-ready": "failed"}
MADE_NO_PULL_REQUEST = frozenset(
    {"no-issue", "dry-run", "spec-created", "spec-found", "plan-created", "plan-found", "blocked", "approval-required"}
    | {"development-environment-not-ready", "error", "stopped", "paused"}
)
MAY_HAVE_IMPLEMENTED = (None, "error", "pr-created")
_RUN_IN_PATH = re.compile(r"(run-[^/\\]+?)(?:-pi-sessions|\.jsonl)\Z")
_LATER_ID = re.compile(r"(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)-")


def describe_runs(source: int, places: list[Place], records: list[tuple[Place, Fact]]) -> list[RunInfo]:
    runs: dict[str, RunInfo] = {}  # By id. A run with none is known by its issue.

    def note(run_id: str, result: Result, updated: str | None = None, **more: Any) -> None:
        key, started = run_id or f"#{result.issue_number}", _started(run_id) or epoch_ms(updated) or 0
        run = runs.get(key) or RunInfo(id=run_id, source=source, started=started, by_issue=True, has_logs=False)
        status = run.status or result.status
        runs[key] = replace(
            run,
            issue=run.issue or result.issue_number,
            pr_url=run.pr_url or result.pr_url,
            branch=run.branch or result.branch,
            status=status,
            outcome=_OUTCOMES.get(status),
            **more,
        )

    for place in places:
        if place.run:
            has_logs = place.in_sessions or (place.run in runs and runs[place.run].has_logs)
            note(place.run, Result(issue_number=place.issue), has_logs=has_logs)
    for place, fact in records:
        if isinstance(fact, Result):
            named = _RUN_IN_PATH.search(fact.pi_session_path or fact.log_path or "")
            note(place.run or fact.run_id or (named[1] if named else _newest(runs, fact) or ""), fact)
    for _, fact in records:
        if isinstance(fact, State):
            note(_run_of_state(runs, fact), fact.result, fact.updated, saved_report=fact.report)
    return list(runs.values())


def _run_of_state(runs: dict[str, RunInfo], state: State) -> str:
    updated = epoch_ms(state.updated) if state.names_run else None
    latest = _newest(runs, state.result, before=updated)
    if latest is not None and (updated is None or (runs[latest].pr_url and runs[latest].pr_url == state.result.pr_url)):
        return latest
    named = "run-" + re.sub("[:.]", "-", state.updated) if state.updated and updated else ""
    return named if named not in runs or _is_of_issue(runs[named], state.result) else ""


def _newest(runs: dict[str, RunInfo], result: Result, before: int | None = None) -> str | None:
    of_issue = [(key, run) for key, run in runs.items() if _is_of_issue(run, result)]
    earlier = [(run.started, key) for key, run in of_issue if before is None or run.started <= before]
    return max(earlier)[1] if earlier else None


def _is_of_issue(run: RunInfo, result: Result) -> bool:
    return run.issue in (result.issue_number, None) or not result.issue_number


def _started(run_id: str) -> int:
    later = _LATER_ID.match(run_id)
    return (epoch_ms("{}-{}-{}T{}:{}:{}Z".format(*later.groups())) if later else time_in_name(run_id)) or 0


def phase_names(logs: list[Log[Fact]]) -> dict[tuple[int, tuple[str, int]], str]:
    """The later layout's stages, by source and `Place.phase`."""
    return {
        (log.file.source, (log.file.name.rpartition("/")[0], number)): phase
        for log in logs
        for fact in log.facts
        if isinstance(fact, Result)
        for number, phase in enumerate(fact.phases, 1)
        if phase
    }
