"""A proxy or a telemetry exporter logs the same responses as the agent that it watches, under ids of its own."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from math import fsum

from msgspec.structs import replace

from runcost_action.agents.shared.session import Session, Usage, gap
from runcost_action.agents.shared.work import grouped
from runcost_action.count.observed_runs import model_stem

MAY_REPEAT = gap(
    "observed-twice",
    "An agent's log and a proxy's or exporter's log may hold the same responses, so only the larger was counted.",
)
_CLOCKS_DIFFER_MS = 10 * 60 * 1000

# By the `id()` of a usage that is settled, what counts in its place. None: nothing does.
Changes = dict[int, Usage | None]


def without_observed(sessions: list[Session], observed: list[Session]) -> list[Session]:
    """Both lists together, with each response once. The agent's copy counts, with the observer's cost if it has none.

    Responses are matched by their counts and time. An agent's total that shows no responses is the same spending as
    the observer's other responses if they add up alike. If they only may be, the larger side counts, as a lower bound.
    """
    changes: Changes = {}
    for likeness in (_same_counts, _same_prompt):
        _match_responses(sessions, observed, likeness, changes)
    totals = [(session, sums) for session in sessions if (sums := [u for u in session.usage if u.kind == "sum"])]
    unsure: set[int] = set()
    for of_stage in grouped(observed, lambda session: session.stage).values():
        seen = [usage for session in of_stage for usage in session.usage if id(usage) not in changes]
        if seen and totals:
            unsure.update(map(id, _settle_totals(totals, of_stage, seen, changes)))
    kept = []
    for session in sessions + observed:
        usages = [now for usage in session.usage if (now := changes.get(id(usage), usage))]
        if usages or not session.usage:
            caveats = (*session.caveats, MAY_REPEAT) if id(session) in unsure else session.caveats
            kept.append(replace(session, usage=usages, caveats=caveats))
    return kept


def _same_counts(_: Session, usage: Usage) -> Hashable:
    """Some proxies do not say whether their input includes the cache, so a cached prompt goes by its cache read."""
    return usage.output, usage.cache_read or usage.prompt


def _same_prompt(session: Session, usage: Usage) -> Hashable:
    """Some logs leave out part of the output. Two jobs may open with equal prompts, but then nothing is cached."""
    return usage.prompt, usage.cache_read or session.stage


def _match_responses(
    sessions: list[Session],
    observed: list[Session],
    likeness: Callable[[Session, Usage], Hashable],
    changes: Changes,
) -> None:
    alike = defaultdict(list)
    for session in reversed(observed):
        for usage in reversed(session.usage):
            if id(usage) not in changes:
                alike[likeness(session, usage)].append(usage)
    for session in sessions if alike else ():
        for usage in session.usage:
            twins = alike.get(likeness(session, usage))
            if not twins or id(usage) in changes:
                continue
            if usage.at and twins[-1].at and abs(usage.at - twins[-1].at) > _CLOCKS_DIFFER_MS:
                continue
            twin = twins.pop()
            changes[id(twin)], changes[id(usage)] = None, usage
            if usage.cost is None and twin.cost is not None:
                changes[id(usage)] = replace(usage, cost=twin.cost, currency=twin.currency)


def _settle_totals(
    totals: list[tuple[Session, list[Usage]]], observed: list[Session], seen: list[Usage], changes: Changes
) -> list[Session]:
    """Drops the smaller side. Returns the sessions that this may have lowered."""
    left = [(session, rest) for session, sums in totals if (rest := [u for u in sums if id(u) not in changes])]
    size, models = _size(seen), {model_stem(usage.model) for usage in seen}
    times = [usage.at for usage in seen if usage.at]
    during = range(min(times, default=0), max(times, default=-1) + 1)
    near = [pair for pair in left if _size(pair[1])[0] == size[0]][:1] or [
        (session, sums)
        for session, sums in left
        if any(not usage.model or model_stem(usage.model) in models for usage in sums)
        and (session.stage == observed[0].stage or _ran_during(session, during))
    ]
    own = [usage for _, sums in near for usage in sums]
    if not own:
        return []
    if _size(own) >= size:
        changes.update(dict.fromkeys(map(id, seen)) | {id(usage): usage for usage in own})
    else:
        changes.update(dict.fromkeys(map(id, own)))
    return [] if _size(own)[0] == size[0] else [*observed, *(session for session, _ in near)]


def _ran_during(session: Session, times: range) -> bool:
    if session.started is None or not times:
        return False
    return session.started < times.stop and times.start <= session.started + (session.duration_ms or 0)


def _size(usages: list[Usage]) -> tuple[int, bool]:
    return sum(usage.prompt + usage.output for usage in usages), fsum(usage.cost or 0 for usage in usages) > 0
