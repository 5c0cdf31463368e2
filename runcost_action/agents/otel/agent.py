"""OpenTelemetry's GenAI spans. A span is written when it ends, so the spans of one run may be in any order and file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from runcost_action.agents.otel.narrator import SpanNarrator
from runcost_action.agents.otel.spans import Line, Span, scan_spans
from runcost_action.agents.shared.contract import Agent, Format, Log
from runcost_action.agents.shared.counts import SEVERAL_RESPONSES
from runcost_action.agents.shared.reconcile import reconcile
from runcost_action.agents.shared.session import Damage, Session, Usage, gap
from runcost_action.agents.shared.trace import Rules, Subagent, Trace, Turn
from runcost_action.agents.shared.work import grouped
from runcost_action.files.listing import LogFile

# Until an agent's span ends, its calls look like its parent's. So a subagent shares its parent's id in stored runs.
RULES = Rules(name="OpenTelemetry", observer=True, totals_hold_subagents=True)

SPANS_MISSING = gap(
    "otel-spans-missing",
    "The spans show calls to a model whose token counts are not among them. "
    "Give run-cost every span, and let the exporter finish before the process exits.",
)
_GEN_AI = re.compile(rb'"gen_ai\.')


class _Place(NamedTuple):
    """Where a span is, going by the spans above it."""

    session: str
    is_in_agent: bool = False
    parent: str | None = None  # The session that started this one.
    started_by: str | None = None  # The id of the nearest tool call.
    call: Span | None = None  # The nearest call to a model that has counts.
    is_cut: bool = False  # A span above it never ended.


class _Tree:
    """The spans of one trace."""

    def __init__(self, spans: list[Span]) -> None:
        self._spans = {span.key: span for span in spans}
        self.places: dict[str, _Place] = {}
        below = grouped(spans, lambda span: span.parent if span.parent in self._spans else None)
        self.in_order = list(below.get(None, ()))  # Parents first.
        for span in self.in_order:
            self.places[span.key] = self._place(span)
            self.in_order += below.get(span.key, ())

    def _place(self, span: Span) -> _Place:
        outer = self._spans.get(span.parent or "")
        if outer is None:  # An agent may be started by a span of another program's, such as a CI job's.
            is_cut = bool(span.parent) and span.role != "agent" and not span.has_remote_parent
            place = _Place(_session_of_top(span), is_cut=is_cut)
        else:
            place = self.places[outer.key]
            if outer.role == "call" and outer.counts:
                place = place._replace(call=outer)
            elif outer.role == "tool":
                place = place._replace(started_by=outer.tool_call)
        if span.role == "agent" and not place.is_in_agent and not place.is_cut:
            return place._replace(is_in_agent=True)
        if span.role == "agent":
            return place._replace(session=span.key, parent=place.session)
        return place

    def responses(self) -> list[Span]:
        """A framework and the library under it may each write a span for one response, and an agent's is a sum."""
        repeats: set[str] = set()
        sums: set[str | None] = set()
        for span in reversed(self.in_order):
            outer = self.places[span.key].call
            if outer and span.role == "call" and span.counts and _is_same_response(outer, span):
                repeats.add(span.key)
            elif span.key in sums or (span.counts and span.role in ("call", "agent")):
                sums.add(span.parent)
        calls = (span for span in self.in_order if span.counts and span.role in ("call", "agent"))
        return [span for span in calls if span.key not in repeats and span.key not in sums]

    def span_without_usage(self, responses: list[Span]) -> Span | None:
        """A call that succeeded without counts, or an agent's span that holds more than all the calls."""
        tokens = sum(span.counts.tokens for span in responses if span.counts)
        above_counts = {span.parent for span in self.in_order if span.counts}
        for span in self.in_order:
            if span.counts and span.counts.tokens > tokens and span.role == "agent":
                return span
            is_counted = span.counts or span.key in above_counts or self.places[span.key].call
            if span.role == "call" and not is_counted and not span.has_failed:
                return span
        return None


def _session_of_top(span: Span) -> str:
    """A session is one process's part of a trace. Calls that are each a trace of their own are put together."""
    if span.role == "call" and not span.parent:
        return span.conversation or span.process or span.trace
    return span.key if span.has_remote_parent and not span.process else span.trace + span.process


def _is_same_response(outer: Span, inner: Span) -> bool:
    if outer.response and outer.response == inner.response:
        return True
    return bool(outer.counts and inner.counts and outer.counts.output == inner.counts.output)


def assemble(logs: list[Log[Span]]) -> Iterator[Session | Damage]:
    files: dict[str, LogFile] = {}
    spans: list[Span] = []
    for log in sorted(logs, key=lambda log: (log.file.size, log.order(None))):  # A growing file's first copy is first.
        for span in log.facts:
            if span.key not in files:
                files[span.key] = log.file
                spans.append(span)
    traces: dict[LogFile, dict[str, Trace]] = defaultdict(dict)
    for of_trace in grouped(spans, lambda span: span.trace).values():
        _add_tree(of_trace, files, traces)
    return reconcile(RULES, [Log(log.file, log.format, log.stage, [*traces[log.file].values()]) for log in logs])


def _add_tree(spans: list[Span], files: dict[str, LogFile], traces: dict[LogFile, dict[str, Trace]]) -> None:
    """Each response is a turn, which goes to its session's trace in the file that holds it."""
    tree = _Tree(spans)
    responses = _distinct(tree.responses())
    last_turns: dict[str, Turn] = {}

    def add(span: Span, turn: Turn) -> Trace:
        session, parent = tree.places[span.key].session, tree.places[span.key].parent
        trace = traces[files[span.key]].setdefault(session, Trace(session, started=span.started, parent=parent))
        trace.turns.append(turn)
        last_turns[session] = turn
        return trace

    for span in sorted(responses, key=lambda span: span.started or 0):
        add(span, Turn(span.key, [_usage(span)], started=span.started, ended=span.ended))
    for span in (span for span in tree.in_order if span.role != "other"):
        place = tree.places[span.key]
        if place.is_cut and not last_turns:
            add(span, Turn(span.key))
        if (turn := last_turns.get(place.session)) is None:
            continue
        if span.role == "tool":
            turn.tool_calls = (turn.tool_calls or 0) + 1
        if place.is_cut:
            turn.outcome = "unfinished"
        elif span.role == "agent":
            turn.outcome, turn.ended = "failed" if span.has_failed else "completed", span.ended
            if place.parent in last_turns:
                last_turns[place.parent].subagents.append(Subagent(place.session, place.started_by))
    if lacking := tree.span_without_usage(responses):
        add(lacking, Turn(f"{lacking.key} rest")).caveats = (SPANS_MISSING,)


def _distinct(responses: list[Span]) -> list[Span]:
    """Of spans that name one response without one being under the other, that with a cost says the most."""
    by_key = grouped(responses, _key).values()
    return [max(copies, key=lambda span: bool(span.counts and span.counts.cost)) for copies in by_key]


def _key(span: Span) -> str:
    """A local model server may give two responses one id, so their counts are part of the key."""
    return f"{span.response or span.key} {span.counts and span.counts.mark}"


def _usage(span: Span) -> Usage:
    assert span.counts is not None
    usage = span.counts.usage(_key(span), span.model, offset=span.offset, at=span.ended, pricing=span.pricing)
    return replace(usage, kind="sum", pricing=SEVERAL_RESPONSES) if span.role == "agent" else usage


AGENT = Agent(
    formats=(
        Format(
            name="a file of OpenTelemetry spans",
            recognises=lambda record: _GEN_AI.search(record.text) is not None,
            record=Line,
            may_hold_usage=lambda record: "resourceSpans" in record or "spanId" in record,
            scan=scan_spans,
            narrator=SpanNarrator,
            in_pieces=True,
            signature=rb'\A\W*(resourceSpans"|type":"span","traceId")',
        ),
    ),
    fact=Span,
    assemble=assemble,
)
