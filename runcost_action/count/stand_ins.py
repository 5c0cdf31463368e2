"""Saved figures that stand in for logs that are not in the input."""

from msgspec.structs import replace

from runcost_action.agents.shared.session import Caveat, Session
from runcost_action.count import notices
from runcost_action.count.saved import load_report
from runcost_action.count.sums import sum_of
from runcost_action.count.tables import Part, bounded
from runcost_action.load.reading import Reading
from runcost_action.report import Notice, Report, Run, Table
from runcost_action.runs.patchmill import MAY_HAVE_IMPLEMENTED


def state_parts(reading: Reading, sessions: list[Session], from_logs: list[Part], caveats: list[Caveat]) -> list[Part]:
    """Patchmill's own total stands in for a chosen run whose sessions are not here."""
    with_usage = {session.run for session in sessions if session.usage and session.agent == "Pi"}
    left_out = {run.id for choice in reading.choices for run in choice.left_out if run.id}
    logged_rows = {row for part in from_logs if part.is_latest for row in _rows(part.table)}
    parts = {}
    for run, _, earlier, *_ in reading.choices:
        # A run that only finished an interrupted one has that one's figures.
        resumed = [
            other.id for other in [r for r in earlier if r.has_logs][-1:] if other.status in MAY_HAVE_IMPLEMENTED
        ]
        if run.saved_report and run.id not in left_out and with_usage.isdisjoint([None, run.id, *resumed]):
            table = bounded(load_report("Patchmill's state file", run.saved_report), caveats)
            if logged_rows.isdisjoint(_rows(table)):  # Otherwise another path has the sessions behind it.
                parts[run.issue, run.id or table] = Part(table, Run(id=run.id or None, **sum_of([table])), True)
    return list(parts.values())


def _rows(table: Table) -> set[tuple[object, ...]]:
    return {
        (s.stage, m.model, m.prompt_tokens, m.output_tokens) for s in table.stages for m in s.models if m.prompt_tokens
    }


def as_partial(saved: Report) -> Report:
    """The damaged file beside a saved report may have been another one."""
    partial = notices.PARTIAL
    runs = tuple(bounded(run, [partial]) for run in saved.runs)
    said = dict.fromkeys([*saved.notices, Notice(partial.code, partial.message)])
    return replace(bounded(saved, [partial]), runs=runs, notices=tuple(said))
