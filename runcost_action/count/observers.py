"""A proxy or a telemetry exporter logs the same responses as the agent that it watches, under ids of its own."""

from collections import defaultdict
from math import fsum

from msgspec.structs import replace

from runcost_action.agents.shared.session import Session, Usage, gap

MAY_REPEAT = gap(
    "observed-twice",
    "An agent's log and a proxy's or exporter's log may hold the same responses, so only the larger was counted.",
)
_CLOCKS_DIFFER_MS = 10 * 60 * 1000

# By the `id()` of a usage, what counts in its place. None: nothing does.
Changes = dict[int, Usage | None]


def without_observed(sessions: list[Session], observed: list[Session]) -> list[Session]:
    """Both lists together, with each response once. The agent's copy counts, with the observer's cost if it has none.

    Responses are matched by their counts and time. What is left on both sides, such as a total without responses, is
    the same spending if it adds up alike. Otherwise the larger side counts, as a lower bound.
    """
    changes: Changes = {}
    seen = [usage for session in observed for usage in session.usage]
    unmatched = _match_responses([usage for session in sessions for usage in session.usage], seen, changes)
    left = [usage for usage in seen if id(usage) not in changes]
    is_sure = _settle_rest(_near(unmatched, left), left, changes)
    kept = []
    for session in sessions + observed:
        usages = [now for usage in session.usage if (now := changes.get(id(usage), usage))]
        if usages or not session.usage:
            caveats = session.caveats if is_sure else (*session.caveats, MAY_REPEAT)
            kept.append(replace(session, usage=usages, caveats=caveats))
    return kept


def _match_responses(own: list[Usage], seen: list[Usage], changes: Changes) -> list[Usage]:
    """Returns those of `own` that the observer did not see."""
    alike = defaultdict(list)
    for usage in reversed(seen):
        alike[_likeness(usage)].append(usage)
    unmatched = []
    for usage in own:
        twins = alike.get(_likeness(usage))
        if not twins or (usage.at and twins[-1].at and abs(usage.at - twins[-1].at) > _CLOCKS_DIFFER_MS):
            unmatched.append(usage)
            continue
        twin = twins.pop()
        changes[id(twin)] = None
        if usage.cost is None and twin.cost is not None:
            changes[id(usage)] = replace(usage, cost=twin.cost, currency=twin.currency)
    return unmatched


def _likeness(usage: Usage) -> tuple[int, int]:
    """Some proxies do not say whether their input includes the cache, so a cached prompt goes by its cache read."""
    return usage.output, usage.cache_read or usage.prompt


def _near(own: list[Usage], seen: list[Usage]) -> list[Usage]:
    """Those of `own` that could be among `seen`, by model and time."""
    times = [usage.at for usage in seen if usage.at]
    first, last = min(times, default=0) - _CLOCKS_DIFFER_MS, max(times, default=2**63) + _CLOCKS_DIFFER_MS
    families = {_family(usage.model) for usage in seen}
    return [
        usage
        for usage in own
        if (usage.at is None or first <= usage.at <= last) and (not usage.model or _family(usage.model) in families)
    ]


def _family(model: str | None) -> str:
    """`anthropic/claude-sonnet-4.5` and `claude-sonnet-4-5-20250929` are both `claude`."""
    return (model or "").lower().rpartition("/")[2].partition("-")[0]


def _settle_rest(own: list[Usage], seen: list[Usage], changes: Changes) -> bool:
    """Drops the smaller side. Returns whether the other surely holds it."""
    own_size, seen_size = _size(own), _size(seen)
    if not (own_size[0] and seen_size[0]):
        return True
    changes.update(dict.fromkeys(map(id, seen if own_size >= seen_size else own)))
    return own_size[0] == seen_size[0]


def _size(usages: list[Usage]) -> tuple[int, bool]:
    return sum(usage.prompt + usage.output for usage in usages), fsum(usage.cost or 0 for usage in usages) > 0
