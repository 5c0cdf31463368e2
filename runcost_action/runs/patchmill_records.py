"""Patchmill's records about its runs. They say which run is which, and hold no sessions."""

from collections.abc import Iterator

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from runcost_action.agents.shared.contract import Format, Reader
from runcost_action.files.lines import Probe
from runcost_action.files.records import Medium, Records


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
    updated: str | None
    names_run: bool  # `updated` is the run's start, which is also its id. Not so in a state with phases.
    report: bytes | None


Fact = Result | State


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
        yield State(result, state.updated_at, not state.phases, report if report not in (b"", b"null") else None)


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


_STDOUT = Format(
    name="Patchmill's result",
    recognises=_is_result,
    record=Result,
    medium=Medium.PROGRESS,
    may_hold_usage=lambda _: False,
    scan=iter,
)
READER = Reader(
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
            medium=Medium.STRICT,
            scan=_scan_state,
            signature=rb'\A\s*\{\s*"issueNumber"\s*:\s*\d+,\s*"title"',
        ),
        _STDOUT,
        Format(
            name="Patchmill's result.json",
            recognises=lambda record: "runId" in record and "sessions" in record,
            record=_LaterResult,
            medium=Medium.STRICT,
            scan=_scan_later_result,
        ),
    ),
    fact=Fact,
)
