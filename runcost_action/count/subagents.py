"""One run may hold a session's total with its subagents in it, and another the subagents' own logs."""

from bisect import bisect_left, bisect_right
from collections import defaultdict

from msgspec.structs import replace

from runcost_action.count.spans import Claim, joined
from runcost_action.report import Span


def join_subagents(claims: list[Claim]) -> list[Claim]:
    """Where any run's total includes a session's subagents, every run's subagents become a part of that session."""
    inclusive = {claim.span.session for claim in claims if claim.span.includes_subagents}
    inclusive.update(claim.span.parent for claim in claims if claim.span.unnamed)
    inclusive.discard("")
    parents = _parents([claim.span for claim in claims], inclusive)
    if not parents:
        return claims
    kept, subagents = [], defaultdict(list)
    for claim in claims:
        span = claim.span
        parent = parents.get(span.session) or parents.get(span.first_figures)
        if parent and parent != span.session:
            subagents[claim.run, parent].append(span)
        else:
            kept.append(claim)
    for claim in kept:
        if spans := subagents.pop((claim.run, claim.span.session), None):
            claim.joined_from = [claim.span, *spans]
            claim.span = replace(joined(claim.joined_from), includes_subagents=True)
    for (run, parent), spans in subagents.items():
        alone = replace(joined(spans), session=parent, parent=parent, spent_before=None, includes_subagents=True)
        kept.append(Claim(run, alone, joined_from=spans))
    return kept


def _parents(spans: list[Span], inclusive: set[str]) -> dict[str, str]:
    """By a subagent's `session` and `first_figures`, its parent among `inclusive`.

    A subagent's own log need not name its parent, nor the parent's record its subagent. Then a session that ran on
    the same model while the parent waited is taken to be that subagent.
    """
    parents = {}
    unnamed = [span for span in spans if span.unnamed and span.start and span.end]
    if unnamed:
        loose = sorted((span for span in spans if span.start and not span.parent), key=_start)
        for waited in unnamed:
            models = {cell.model for cell in waited.cells}
            first, last = bisect_left(loose, _start(waited), key=_start), bisect_right(loose, _end(waited), key=_start)
            for span in loose[first:last]:
                if _end(span) <= _end(waited) and any(cell.model in models for cell in span.cells):
                    parents[span.session] = parents[span.first_figures] = waited.parent
    for span in spans:
        if span.parent in inclusive and span.parent != span.session:
            parents[span.session] = parents[span.first_figures] = span.parent
    parents.pop("", None)
    return parents


def _start(span: Span) -> int:
    return span.start or 0


def _end(span: Span) -> int:
    return span.end or 0
