"""From a reading to the report: a right number, a labelled lower bound, or a refusal."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import asdict, replace

from runcost_action.agents.patchmill import MAY_HAVE_IMPLEMENTED
from runcost_action.copies import count_once
from runcost_action.errors import DamagedLogError, NoUsageError
from runcost_action.forge.address import named_pull_request
from runcost_action.model import Notice, Report, Run, Table
from runcost_action.reading import Reading
from runcost_action.saved import load_report
from runcost_action.sessions import Caveat, Damage, RunInfo, Session, Usage, gap
from runcost_action.tally import steps_of, table_of
from runcost_action.totals import merge_tables, sum_of

Estimate = Callable[[Usage], float | None]

PARTIAL = gap("partial", "Some records were damaged and could not be counted, so these figures are a lower bound.")
UNPRICED = Caveat("zero-cost", "Some tokens came with a recorded cost of zero, so their model may be unpriced.")
LIST_PRICE = Caveat("list-price", "Costs marked ~ include list-price estimates, because the agent recorded none.")
BASE_RATES = Caveat(
    "base-rates", "Where a log gives only totals, the estimate uses base rates, without any surcharge for long prompts."
)
NO_COST = Caveat("no-cost", "Some responses have no recorded cost. `estimate-missing-cost` can use list prices.")
NO_PRICE = Caveat("no-price", "Some responses have no recorded cost, and `estimate-missing-cost` found no list price.")
NO_TOKENS = Caveat("no-tokens", "Some steps recorded a cost but no token counts.")
FROM_STATE = Caveat(
    "patchmill-total",
    "These are Patchmill's saved figures, because the run's logs are not here. They leave out compactions.",
)


class Accounts(NamedTuple):
    report: Report
    sessions: list[Session]  # One for each of the report's steps, if it was made from logs.


class _Part(NamedTuple):
    """One run's share."""

    table: Table
    runs: tuple[Run, ...]
    is_latest: bool


def account(reading: Reading, *, allow_partial: bool, estimate: Estimate | None) -> Accounts:
    sessions, conflicts, caveats = count_once(reading.sessions)
    caveats += [*reading.caveats, *(caveat for _, caveat in reading.unread)]
    if damage := reading.damage + conflicts:
        if not allow_partial:
            raise _refusal(damage)
        files = {item.file for item in damage}
        sessions = [replace(s, caveats=(*s.caveats, PARTIAL)) if s.file in files else s for s in sessions]
        caveats.append(PARTIAL)
    if estimate:
        sessions = [replace(s, usage=[_estimated(usage, estimate) for usage in s.usage]) for s in sessions]

    from_state = _state_parts(reading, sessions)
    if not from_state and not any(session.usage for session in sessions):
        if reading.saved_reports:
            return Accounts(_merge_saved(reading), [])
        raise _nothing_to_count(reading, sessions, caveats)
    parts = _log_parts(reading, sessions, caveats) + from_state
    as_run = [session.stage for session in sessions if session.name and not session.subagent]
    table = merge_tables([part.table for part in parts], as_run)
    latest = [part.table for part in parts if part.is_latest]
    position = {stage.stage: index for index, stage in enumerate(table.stages)}
    sessions.sort(key=lambda session: position.get(session.stage, len(position)))
    caveats += [caveat for session in sessions for caveat in session.caveats]
    caveats += [FROM_STATE] * bool(from_state) + _caveats_on_figures(table, sessions, estimated=estimate is not None)
    run = reading.choices[0].run if len(reading.choices) == 1 else None
    report = Report(
        **asdict(table),
        agents=tuple(sorted({session.agent for session in sessions} | ({"Pi"} if from_state else set()))),
        notices=(*dict.fromkeys(Notice(caveat.code, caveat.message) for caveat in caveats), *_left_out(reading)),
        steps=steps_of(sessions),
        runs=tuple(run for part in sorted(parts, key=lambda part: part.is_latest) for run in part.runs),
        latest=merge_tables(latest, as_run) if latest and len(latest) < len(parts) else None,
        outcome=run.outcome if run else None,
        duration_ms=(run.duration_ms if run else None) or _span(sessions),
        pull_request=run.pr_url if run and named_pull_request(run.pr_url) else None,
    )
    return Accounts(report, sessions)


def _log_parts(reading: Reading, sessions: list[Session], caveats: list[Caveat]) -> list[_Part]:
    """Logs outside any run folder are the run that their source's records describe, if it has no logs of its own."""
    described = {choice.run.source: choice.run.id for choice in reading.choices if not choice.run.has_logs}
    earlier = [run.id for choice in reading.choices for run in choice.earlier]
    groups: dict[tuple[str | None, str | None], list[Session]] = {(run, None): [] for run in earlier}
    for session in sessions:
        run = session.run or described.get(session.file.source) or None
        groups.setdefault((run, None if run else reading.sources[session.file.source].artifact), []).append(session)
    parts = []
    for (run, _), members in groups.items():
        if (table := table_of(members, caveats)).stages:
            totals = Run(id=run, fingerprint=_fingerprint(members), **sum_of([table]))
            parts.append(_Part(table, (totals,), run not in earlier))
    return parts


def _state_parts(reading: Reading, sessions: list[Session]) -> list[_Part]:
    """Patchmill's own total stands in for a chosen run whose sessions are not here."""
    with_usage = {session.run for session in sessions if session.usage and session.agent == "Pi"}
    parts = {}
    for run, _, earlier, *_ in reading.choices:
        # A run that only finished an interrupted one has that one's figures.
        resumed = [
            other.id for other in [r for r in earlier if r.has_logs][-1:] if other.status in MAY_HAVE_IMPLEMENTED
        ]
        if run.saved_report and with_usage.isdisjoint([None, run.id, *resumed]):
            table = load_report("Patchmill's state file", run.saved_report)
            parts[run.id] = _Part(table, (Run(id=run.id or None, **sum_of([table])),), True)
    return list(parts.values())


def _merge_saved(reading: Reading) -> Report:
    reports = list(dict.fromkeys(load_report(file.name, text) for file, text in reading.saved_reports))
    if len(reports) == 1:
        return reports[0]
    identities = [run.id or run.fingerprint for report in reports for run in report.runs]
    if len(set(identities)) < len(identities) or not all(report.runs and not report.latest for report in reports):
        raise NoUsageError("The input holds saved reports that may cover the same run.", "Pass only one of them.")
    return Report(
        **asdict(merge_tables(reports, [])),
        agents=tuple(sorted({agent for report in reports for agent in report.agents})),
        notices=tuple(dict.fromkeys(notice for report in reports for notice in report.notices)),
        steps=tuple(step for report in reports for step in report.steps),
        runs=tuple(run for report in reports for run in report.runs),
    )


def _estimated(usage: Usage, estimate: Estimate) -> Usage:
    price = estimate(usage) if usage.cost is None else None
    return usage if price is None else replace(usage, cost=price, list_price=True)


def _caveats_on_figures(table: Table, sessions: list[Session], *, estimated: bool) -> list[Caveat]:
    usages = [] if table.complete and table.tokens_complete else [u for session in sessions for u in session.usage]
    applies = {
        NO_PRICE if estimated else NO_COST: any(usage.cost is None and usage.has_tokens for usage in usages),
        NO_TOKENS: any(usage.cost is not None and not usage.has_tokens for usage in usages),
        LIST_PRICE: table.list_price,
        BASE_RATES: table.list_price and any(_has_base_rates(u) for session in sessions for u in session.usage),
        UNPRICED: table.unpriced and not any(PARTIAL in session.caveats for session in sessions),
    }
    return [caveat for caveat, holds in applies.items() if holds]


def _has_base_rates(usage: Usage) -> bool:
    return usage.list_price and usage.pricing is not None and not usage.pricing.one_response


def _left_out(reading: Reading) -> list[Notice]:
    left = [(run, choice.run) for choice in reading.choices for run in choice.left_out if run.has_logs]
    if not left:
        return []
    kind = "earlier" if all(run.started <= chosen.started for run, chosen in left) else "other"
    runs = f"1 {kind} run in these logs was" if len(left) == 1 else f"{len(left):,} {kind} runs in these logs were"
    return [Notice("runs-left-out", f"{runs} left out.")]


def _fingerprint(sessions: list[Session]) -> str:
    keys = sorted("\n".join([usage.key for usage in session.usage]) for session in sessions if session.usage)
    return hashlib.sha256("\n".join(keys).encode()).hexdigest()[:12]


def _span(sessions: list[Session]) -> int | None:
    spans = [(s.started, s.started + s.duration_ms) for s in sessions if s.started and s.duration_ms is not None]
    return max(end for _, end in spans) - min(start for start, _ in spans) if spans else None


def _refusal(damage: list[Damage]) -> DamagedLogError:
    first, files = damage[0], len({item.file for item in damage})
    line = None if first.offset is None else first.file.line_at(first.offset)
    where = f"{first.file.name}, line {line}" if line else first.file.name
    return DamagedLogError(
        f"A log is damaged. {where}: {first.problem}." + (f" In all, {files} files are damaged." if files > 1 else ""),
        "Set `allow-partial` (`--allow-partial`) to report what is readable as a lower bound.",
    )


def _nothing_to_count(reading: Reading, sessions: list[Session], caveats: list[Caveat]) -> NoUsageError:
    reasons = [f"{file.name}: {caveat.message}" for file, caveat in reading.unread[:3]]
    reasons += [caveat.message for session in sessions for caveat in session.caveats]
    reasons += [caveat.message for caveat in caveats if not reading.unread]
    missing: RunInfo | None = next((choice.run for choice in reading.choices if not choice.run.has_logs), None)
    if missing:
        cause = f"Patchmill's records of {missing.id or 'this run'} come with neither its sessions nor a saved cost."
        return NoUsageError(cause, "Upload all of `.patchmill/runs`, or pick another run with `agent-run`.")
    return NoUsageError(
        f"No usage was found in the input (logs: {len(reading.logs):,}, other files: {reading.passed_over:,}).",
        " ".join(list(dict.fromkeys(reasons))[:3])
        or "Check that the agent ran, and that the upload has its logs and sets `include-hidden-files: true`.",
    )
