"""Patchmill's records about its runs. They say which run is which, and hold no sessions.

Its rewrite, here called the kernel layout, keeps a folder for each run, with `result.json` and `history.jsonl`.
"""

from collections.abc import Iterator

from msgspec import Raw, Struct
from msgspec.structs import replace

from runcost_action.agents.shared.contract import Format, Reader
from runcost_action.files.lines import Probe
from runcost_action.files.records import Medium, Records


class Result(Struct, tag="result", tag_field="fact", rename="camel"):
    """How one run ended, from its stdout, the last line of its log, `result.json` or `history.jsonl`."""

    status: str | None = None
    issue_number: int | None = None
    pr_url: str | None = None
    branch: str | None = None
    log_path: str | None = None
    pi_session_path: str | None = None
    run_id: str | None = None
    started_at: str | None = None
    phases: dict[int, str | None] = {}  # By the number of each session.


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


class _Facts(Struct, rename="camel"):
    branch: str | None = None
    pull_request: _Link | None = None


class _Progress(Struct):
    facts: _Facts | None = None


class _KernelResult(Struct, rename="camel"):
    run_id: str
    issue: int | None = None
    started_at: str | None = None
    outcome: Result | None = None
    sessions: list[_Phase] = []
    progress: _Progress | None = None


class _HistoryLine(Struct, rename="camel"):
    run_id: str
    issue: int | None = None
    at: str | None = None
    kind: str | None = None
    number: int | None = None
    phase: str | None = None
    progress: _Progress | None = None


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
        result = Result(status=status, issue_number=state.issue_number, pr_url=url, branch=work.branch or state.branch)
        saved = None if report in (b"", b"null") else report
        yield State(result, updated=state.updated_at, names_run=not state.phases, report=saved)


def _scan_kernel_result(records: Records[_KernelResult]) -> Iterator[Result]:
    for run in records:
        yield replace(
            _with_facts(run.outcome or Result(), run.progress),
            issue_number=run.issue,
            run_id=run.run_id,
            started_at=run.started_at,
            phases={number: session.phase for number, session in enumerate(run.sessions, 1)},
        )


def _scan_history(records: Records[_HistoryLine]) -> Iterator[Result]:
    """A killed run has no `result.json`, so its history is all that names its phases and its pull request."""
    runs: dict[str, Result] = {}
    for line in records:
        run = runs.get(line.run_id) or Result(issue_number=line.issue, run_id=line.run_id, started_at=line.at)
        if line.kind == "session" and line.number:
            run.phases[line.number] = line.phase
        runs[line.run_id] = _with_facts(run, line.progress)
    yield from runs.values()


def _with_facts(result: Result, progress: _Progress | None) -> Result:
    facts = progress.facts if progress else None
    if facts is None:
        return result
    return replace(result, branch=facts.branch, pr_url=facts.pull_request.url if facts.pull_request else None)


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
            record=_KernelResult,
            medium=Medium.STRICT,
            scan=_scan_kernel_result,
        ),
        Format(
            name="Patchmill's history",
            recognises=lambda record: "runId" in record and "sequence" in record and "schemaVersion" in record,
            record=_HistoryLine,
            medium=Medium.PROGRESS,
            may_hold_usage=lambda _: False,
            scan=_scan_history,
        ),
    ),
    fact=Fact,
)
