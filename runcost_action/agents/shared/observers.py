"""A proxy or a telemetry exporter sees the responses that an agent's own logs hold too. Each must count once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from runcost_action.agents.shared.caveats import MAY_BE_OBSERVED
from runcost_action.agents.shared.session import Session, Usage

_LONGEST_RESPONSE_MS = 30 * 60 * 1000  # One log may have the time of the request, and the other that of the answer.
_MOST_CANDIDATES = 32  # Among responses that look alike, only so many are compared, which keeps the work linear.


def without_observed_copies(by_agent: list[list[Session]]) -> list[list[Session]]:
    """Takes out of each observer's sessions what the agents' own sessions, or an earlier observer's, hold.

    The agent's copy counts, since it has the steps. It takes the observer's cost if it has none of its own.
    """
    observers = [index for index, sessions in enumerate(by_agent) if sessions and sessions[0].observer]
    if not observers or len(by_agent) == 1:
        return by_agent
    known = _Known()
    for index, sessions in enumerate(by_agent):
        if index not in observers:
            known.add(sessions)
    result = list(by_agent)
    for index in observers:
        result[index] = known.unknown_part_of(by_agent[index])
        known.add(result[index])
    return [[known.with_observed_costs(session) for session in sessions] for sessions in result]


class _Known:
    def __init__(self) -> None:
        self._responses: dict[Hashable, list[Usage]] = defaultdict(list)
        self._in_sums: dict[str, int] = defaultdict(int)  # By stage: prompt tokens that only a total shows.
        self._observed: dict[int, Usage] = {}  # By the `id` of a response, an observer's copy of it.

    def add(self, sessions: list[Session]) -> None:
        for session in sessions:
            for spent in (*session.usage, *session.covered):
                if spent.kind == "sum":
                    self._in_sums[session.stage] += spent.prompt
                    continue
                for sign in _signs(spent, session.stage):
                    self._responses[sign].append(spent)
            self._in_sums[session.stage] -= sum(spent.prompt for spent in session.covered)

    def unknown_part_of(self, observed: list[Session]) -> list[Session]:
        matched: set[int] = set()
        left = [[spent for spent in s.usage if not self._match(spent, s.stage, matched)] for s in observed]
        sessions = []
        doubtful = set()
        for session, unmatched in zip(observed, left, strict=True):
            usage = [spent for spent in unmatched if not self._fits_in_sum(spent, session.stage)]
            if len(usage) < len(unmatched):
                doubtful.add(len(sessions))
            sessions.append(replace(session, usage=usage))
        for index in doubtful:
            if self._in_sums[sessions[index].stage]:  # Had they used up the totals exactly, there would be no doubt.
                sessions[index] = replace(sessions[index], caveats=(*sessions[index].caveats, MAY_BE_OBSERVED))
        return [session for session in sessions if session.usage or session.caveats]

    def _match(self, copy: Usage, stage: str, matched: set[int]) -> bool:
        for sign in _signs(copy, stage):
            candidates = self._responses.get(sign, [])
            for spent in candidates[:_MOST_CANDIDATES]:
                is_near = not (spent.at and copy.at) or abs(spent.at - copy.at) <= _LONGEST_RESPONSE_MS
                if id(spent) not in matched and (is_near or spent.key == copy.key):
                    matched.add(id(spent))
                    self._observed.setdefault(id(spent), copy)
                    return True
        return False

    def _fits_in_sum(self, copy: Usage, stage: str) -> bool:
        fits = 0 < copy.prompt <= self._in_sums[stage]
        if fits:
            self._in_sums[stage] -= copy.prompt
        return fits

    def with_observed_costs(self, session: Session) -> Session:
        usage = []
        for spent in session.usage:
            copy = self._observed.get(id(spent))
            if copy and spent.cost is None and copy.cost is not None:
                usage.append(replace(spent, cost=copy.cost, currency=copy.currency, model=spent.model or copy.model))
            else:
                usage.append(spent)
        return replace(session, usage=usage)


def _signs(spent: Usage, stage: str) -> Iterator[Hashable]:
    """What two copies of a response may have in common, the surest first."""
    yield spent.key
    yield "counts", spent.prompt, spent.output
    # A proxy may leave out Gemini's thoughts, and may not say whether its input count includes the cache.
    yield "prompt", stage, spent.prompt
    if spent.cache_read:
        yield "output", stage, spent.cache_read, spent.output
