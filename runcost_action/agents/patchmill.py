"""Patchmill's records about its runs, and saved reports. They say which run is which, and hold no sessions."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from runcost_action.agents.base import Agent, Format, Log, time_in_name
from runcost_action.model import Outcome
from runcost_action.sessions import RunInfo, epoch_ms
from runcost_action.sources.layout import Place
from runcost_action.sources.lines import Probe
from runcost_action.sources.records import Medium, Records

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


class Result(Struct, tag="result", tag_field="fact", rename="camel"):
    """How one run ended, from its stdout, the last line of its log, or `result.json`."""

    status: str | None = None
    issue_number: int | None = None
    pr_url: str | None = None
    branch: str | None = None
    log_path: str | None = None
    pi_session_path: str | None = None
    run_id: str | None = None
    phases: list[str | None] = []


class State(Struct, tag="state", tag_field="fact"):
    """An issue's state file, which describes the last run to touch the issue."""

    result: Result
    updated: str | None  # Patchmill stamps it with the run's start, which is also the run's id.
    report: bytes | None


class SavedReport(Struct, tag="report", tag_field="fact"):
    text: bytes


Fact = Result | State | SavedReport


class _Event(Struct):
    stage: str | None = None
    data: Raw = Raw()


class _Implementation(Struct, rename="camel"):
    implementation_status: str | None = None
    pr_url: str | None = None
    branch: str | None = None
    run_cost_report: Raw = Raw()


class _Link(Struct):
    url: str | None = None


class _Phase(Struct, rename="camel"):
    kind: str | None = None
    phase: str | None = None
    pull_request: _Link | None = None
    implementation: _Implementation | None = None


class _StateFile(_Implementation):
    issue_number: int | None = None
    status: str | None = None
    updated_at: str | None = None
    phases: list[_Phase] = []


class _LaterResult(Struct, rename="camel"):
    run_id: str
    issue: int | None = None
    branch: str | None = None
    outcome: Result | None = None
    sessions: list[_Phase] = field(default_factory=list)


def _scan_log(records: Records[_Event]) -> Iterator[Result]:
    for event in records:
        if event.stage == "result":
            yield from Records(records.file, [bytes(event.data)], _STDOUT, records.opening)


def _scan_state(records: Records[_StateFile]) -> Iterator[State]:
    for state in records:
        phase = next((phase for phase in state.phases if phase.kind == "implementation"), _Phase())
        work = phase.implementation or state
        url = work.pr_url or (phase.pull_request.url if phase.pull_request else None)
        status = work.implementation_status or (state.status if state.status == "blocked" else None)
        report = bytes(work.run_cost_report)
        result = Result(status, state.issue_number, url, work.branch or state.branch)
        yield State(
            result, None if state.phases else state.updated_at, report if report not in (b"", b"null") else None
        )


def _scan_later_result(records: Records[_LaterResult]) -> Iterator[Result]:
    for run in records:
        ended, phases = run.outcome or Result(), [session.phase for session in run.sessions]
        yield replace(
            ended, issue_number=run.issue, branch=run.branch or ended.branch, run_id=run.run_id, phases=phases
        )


def _is_state(record: Probe) -> bool:
    return "runCostReport" in record or (
        "issueNumber" in record and any(key in record for key in ("updatedAt", "checkpoints", "phases", "title"))
    )


def _is_result(record: Probe) -> bool:
    return "status" in record and (
        any(key in record for key in ("issueNumber", "piSessionPath", "prUrl")) or record.get("status") == "no-issue"
    )


def describe_runs(source: int, places: list[Place], records: list[tuple[Place, Fact]]) -> list[RunInfo]:
    """One source's runs, from where its files lie and what its records say."""
    runs: dict[str, RunInfo] = {}

    def note(run_id: str, result: Result, **more: Any) -> None:
        run = runs.get(run_id) or RunInfo(
            id=run_id, source=source, started=_started(run_id), by_issue=True, has_logs=False
        )
        status = run.status or result.status
        runs[run_id] = replace(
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
            note(_run_of_state(runs, fact), fact.result, saved_report=fact.report)
    return list(runs.values())


def _run_of_state(runs: dict[str, RunInfo], state: State) -> str:
    updated = epoch_ms(state.updated)
    latest = _newest(runs, state.result, before=updated)
    if latest is not None and (updated is None or (runs[latest].pr_url and runs[latest].pr_url == state.result.pr_url)):
        return latest
    return "run-" + re.sub("[:.]", "-", state.updated) if state.updated and updated else ""


def _newest(runs: dict[str, RunInfo], result: Result, before: int | None = None) -> str | None:
    of_issue = [run for run in runs.values() if run.issue in (result.issue_number, None) or not result.issue_number]
    earlier = [(run.started, run.id) for run in of_issue if before is None or run.started <= before]
    return max(earlier)[1] if earlier else None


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


_STDOUT = Format(
    name="Patchmill's result",
    recognises=_is_result,
    record=Result,
    medium=Medium.PROGRESS,
    may_hold_usage=lambda _: False,
    scan=iter,
)
AGENT = Agent(
    formats=(
        Format(
            name="Patchmill's progress log",
            recognises=lambda record: "stage" in record and "level" in record and "time" in record,
            record=_Event,
            medium=Medium.PROGRESS,
            may_hold_usage=lambda _: False,
            scan=_scan_log,
        ),
        Format(
            name="Patchmill's state file",
            recognises=_is_state,
            record=_StateFile,
            medium=Medium.SESSION_FILE,
            scan=_scan_state,
            signature=rb'\A\s*\{\s*"issueNumber"\s*:\s*\d+,\s*"title"',
        ),
        _STDOUT,
        Format(
            name="Patchmill's result.json",
            recognises=lambda record: "runId" in record and "sessions" in record,
            record=_LaterResult,
            medium=Medium.SESSION_FILE,
            scan=_scan_later_result,
        ),
        Format(
            name="a saved report",
            recognises=lambda record: "promptTokens" in record and isinstance(record.get("stages"), list),
            record=Raw,
            medium=Medium.SESSION_FILE,
            scan=lambda records: [SavedReport(bytes(text)) for text in records],
            signature=rb'\A\W*"promptTokens"',
        ),
    ),
    fact=Fact,
)
