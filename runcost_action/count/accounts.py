"""From a reading to the report: a right number, a labelled lower bound, or a refusal."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import asdict, replace

from runcost_action.agents.shared.counts import covered
from runcost_action.agents.shared.session import Caveat, Session, Usage
from runcost_action.count import notices
from runcost_action.count.dedupe import count_once
from runcost_action.count.saved import load_reports
from runcost_action.count.stand_ins import as_partial, state_parts
from runcost_action.count.sums import merge_tables, sum_of
from runcost_action.count.tables import Part, Tallied, steps_of, table_of, tally_session
from runcost_action.load.reading import Reading
from runcost_action.report import Notice, Report, Run
from runcost_action.urls import named_pull_request

Estimate = Callable[[Usage], float | None]


class Accounts(NamedTuple):
    report: Report
    sessions: list[Session]  # One for each of the report's steps, if it was made from logs.


def account(reading: Reading, *, allow_partial: bool, estimate: Estimate | None, why_no_cost: Caveat) -> Accounts:
    sessions, conflicts, caveats = count_once(reading.sessions)
    caveats += [*reading.caveats, *(caveat for _, caveat in reading.unread)]
    if damage := reading.damage + conflicts:
        if not allow_partial:
            raise notices.damage_error(damage)
        files = {item.file for item in damage}
        sessions = [replace(s, caveats=(*s.caveats, notices.PARTIAL)) if s.file in files else s for s in sessions]
        caveats.append(notices.PARTIAL)
    if estimate:
        sessions = [replace(s, usage=[_estimated(usage, estimate) for usage in s.usage]) for s in sessions]

    tallied = list(map(tally_session, sessions))
    from_logs = _log_parts(reading, tallied, caveats)
    from_state = state_parts(reading, sessions, from_logs, [notices.PARTIAL] * bool(damage))
    if not from_state and not any(session.usage for session in sessions):
        if not reading.saved_reports:
            raise notices.no_usage_error(reading, sessions, caveats)
        saved = load_reports(reading.saved_reports)
        return Accounts(as_partial(saved) if damage else saved, [])
    parts = from_logs + from_state
    as_run = [session.stage for session in sessions if session.name and not session.subagent]
    table = merge_tables([part.table for part in parts], as_run)
    latest = [part.table for part in parts if part.is_latest]
    position = {stage.stage: index for index, stage in enumerate(table.stages)}
    tallied.sort(key=lambda entry: position.get(entry.session.stage, len(position)))
    caveats += [caveat for session in sessions for caveat in session.caveats]
    caveats += [notices.FROM_STATE] * bool(from_state)
    caveats += notices.on_figures(table, sessions, why_no_cost)
    run = reading.choices[0].run if len(reading.choices) == 1 else None
    report = Report(
        **asdict(table),
        agents=tuple(sorted({session.agent for session in sessions} | ({"Pi"} if from_state else set()))),
        notices=(
            *dict.fromkeys(Notice(caveat.code, caveat.message) for caveat in caveats),
            *notices.on_runs_left_out(reading),
        ),
        steps=steps_of(tallied),
        runs=tuple(part.run for part in sorted(parts, key=lambda part: part.is_latest)),
        latest=merge_tables(latest, as_run) if latest and len(latest) < len(parts) else None,
        outcome=run.outcome if run else None,
        duration_ms=(run.duration_ms if run else None) or _time_at_work(sessions),
        pull_request=run.pr_url if run and named_pull_request(run.pr_url) else None,
    )
    return Accounts(report, [entry.session for entry in tallied])


def _log_parts(reading: Reading, tallied: list[Tallied], caveats: list[Caveat]) -> list[Part]:
    """Logs outside any run folder are the run that their source's records describe, if it has no logs of its own."""
    described = {choice.run.source: choice.run.id for choice in reading.choices if not choice.run.has_logs}
    earlier = [run.id for choice in reading.choices for run in choice.earlier]
    groups: dict[tuple[str | None, str | None], list[Tallied]] = {(run, None): [] for run in earlier}
    for entry in tallied:
        source = entry.session.file.source
        run = entry.session.run or described.get(source) or None
        groups.setdefault((run, None if run else reading.sources[source].artifact), []).append(entry)
    parts = []
    for (run, _), members in groups.items():
        if (table := table_of(members, caveats)).stages:
            totals = Run(id=run, fingerprint=_fingerprint(members), **sum_of([table]))
            parts.append(Part(table, totals, run not in earlier))
    return parts


def _estimated(usage: Usage, estimate: Estimate) -> Usage:
    price = estimate(usage) if usage.cost is None else None
    return usage if price is None else replace(usage, cost=price, list_price=True)


def _fingerprint(tallied: list[Tallied]) -> str:
    keys = sorted(["\n".join([usage.key for usage in entry.session.usage]) for entry in tallied if entry.by_model])
    return hashlib.sha256("\n".join(keys).encode()).hexdigest()[:12]


def _time_at_work(sessions: list[Session]) -> int | None:
    """The time during which some step was running. Unrelated logs may lie days apart."""
    spans = [(s.started, s.started + s.duration_ms) for s in sessions if s.started and s.duration_ms is not None]
    return covered(spans) if spans else None
