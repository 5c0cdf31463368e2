"""Decides what each of Claude Code's launches spent, however many logs record it.

Output, transcripts and their copies are first reduced to one launch for each process. Then every response is given to
one launch, and every running total is told how much of it is earlier spending.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator

from runcost_action.agents.claude.facts import ByModel, Response, covers, signature, tokens_of
from runcost_action.agents.claude.launches import Launch
from runcost_action.agents.shared.counts import Counts

# A total continues one of the few just below it. Looking no further keeps a long history linear.
_LOOK_BACK = 16


def match(outputs: list[Launch], transcripts: list[Launch]) -> list[Launch]:
    """Both lists come earliest first. Where launches compete for a response, the one returned first has it."""
    fullest: dict[str, Response] = {}
    for launch in sorted(transcripts, key=_is_subagent_file) + outputs:
        for response in launch.shown:
            if (known := fullest.setdefault(response.key, response)) is not response:
                fullest[response.key] = known.merged(response)
    results = _without_copies([launch for launch in outputs if launch.total])
    states = _without_copies(sorted((launch for launch in transcripts if launch.total), key=_size))
    recorded = results + _not_in_results(states, results)
    unrecorded = [launch for launch in transcripts + outputs if not launch.total]
    _hand_out(fullest, recorded + unrecorded)
    _pool(results, unrecorded)
    _find_bases(recorded)
    return recorded + unrecorded


def _size(launch: Launch) -> int:
    return launch.spent.tokens


def _is_subagent_file(launch: Launch) -> bool:
    return all(response.agent for response in launch.shown)


def _without_copies(launches: list[Launch]) -> list[Launch]:
    kept: list[Launch] = []
    by_mark: dict[Hashable, Launch] = {}
    for launch in launches:
        marks: list[Hashable] = [(launch.session, total.uuid) for total in launch.totals if total.uuid]
        marks = marks or [(launch.session, signature(launch.spent), launch.spent.cost)]
        first = next((by_mark[mark] for mark in marks if mark in by_mark), launch)
        by_mark.update(dict.fromkeys(marks, first))
        if first is launch:
            kept.append(launch)
        else:
            first.absorb(launch)
    return kept


def _not_in_results(states: list[Launch], results: list[Launch]) -> list[Launch]:
    """Merges each `cost-state` into the result of its process. It is the larger if a subagent outlived that result."""
    by_total = {(launch.session, signature(launch.spent)): launch for launch in reversed(results)}
    by_response = {(launch.session, r.key): launch for launch in results for r in launch.shown} if states else {}
    left: dict[str, list[Launch]] = defaultdict(list)
    with_output = {launch.session for launch in results}
    for state in states:
        result = by_total.get((state.session, signature(state.spent)))
        if result is None and state.session in with_output:
            result = next(filter(None, (by_response.get((state.session, r.key)) for r in reversed(state.shown))), None)
            if result and not (covers(state.total, result.total) or covers(result.total, state.total)):
                result = None
        if result:
            result.absorb(state)
        else:
            left[state.session].append(state)
    for result in filter(_is_bare, results):
        larger = left[result.session]
        index = bisect_left(larger, _size(result), key=_size)
        if index < len(larger) and covers(larger[index].total, result.total) and _falls_in(result, larger[index]):
            result.absorb(larger.pop(index))
    return [state for of_session in left.values() for state in of_session]


def _is_bare(result: Launch) -> bool:
    """Whether it is `json` output that no other log has been matched to."""
    return not result.shown and not result.has_state


def _falls_in(result: Launch, state: Launch) -> bool:
    """Whether the result's own turn could be among the responses that the `cost-state` closes."""
    came_before = covers(state.base or {}, result.total)
    return not came_before and tokens_of(state.shown).covers(result.main_loop or result.spent)


def _hand_out(fullest: dict[str, Response], launches: list[Launch]) -> None:
    """The first launch that shows a response as its own takes it out of `fullest`."""
    loose: dict[str, list[tuple[Launch, Response]]] = defaultdict(list)
    by_session: dict[str, list[Launch]] = defaultdict(list)
    for launch in launches:
        for shown in launch.shown:
            if shown.origin is None and (response := fullest.pop(shown.key, None)) is not None:
                if response.agent and not launch.total:
                    loose[launch.session].append((launch, response))
                else:
                    launch.responses.append(response)
        if launch.responses or launch.total:
            by_session[launch.session].append(launch)
    for launch in launches:
        if launch.origin:
            launch.inherited = [fullest.pop(shown.key) for shown in launch.shown if shown.key in fullest]
    for session, responses in loose.items():
        _join_parents(responses, by_session[session])


def _join_parents(responses: list[tuple[Launch, Response]], parents: list[Launch]) -> None:
    """A subagent's response belongs to the launch that had spoken last when it was made."""
    timeline = [(r.at, p) for p in parents for r in p.responses if r.at and not r.agent] if len(parents) > 1 else []
    timeline.sort(key=lambda moment: moment[0])
    times = [time for time, _ in timeline]
    for source, response in responses:
        if timeline:
            parent = timeline[max(bisect_right(times, response.at or times[-1]) - 1, 0)][1]
        else:
            parent = parents[-1] if parents else source
        parent.responses.append(response)


def _pool(results: list[Launch], unrecorded: list[Launch]) -> None:
    """`json` output names no response, so without a `cost-state` a session's results cover its transcript together."""
    bare: dict[str, list[Launch]] = defaultdict(list)
    for result in filter(_is_bare, results):
        bare[result.session].append(result)
    for launch in unrecorded:
        if launch.responses and (of_session := bare.get(launch.session)):
            first = of_session[0]
            first.pooled = first.pooled or of_session[1:]
            first.responses += launch.responses
            first.transcripts = launch.transcripts
            launch.responses = []


def _find_bases(launches: list[Launch]) -> None:
    below: dict[Hashable, list[Launch]] = defaultdict(list)
    for launch in sorted(launches, key=_reached):
        if launch.base is None and launch.carries_over is not False:
            launch.base = (_cost_before if launch.main_loop_only else _base_of)(launch, below)
        model, counts = max(launch.total.items(), key=lambda item: item[1].tokens)
        for mark in (signature(launch.spent), (model, signature(counts)), launch.session, *_families(launch)):
            below[mark].append(launch)


def _reached(launch: Launch) -> tuple[int, float]:
    return 0 if launch.main_loop_only else _size(launch), launch.spent.cost or 0


def _cost_before(launch: Launch, below: dict[Hashable, list[Launch]]) -> ByModel | None:
    """In a result with no usage by model, the tokens are its own and only the cost is a running total."""
    earlier = below.get(launch.session)
    return dict.fromkeys(launch.total, Counts(cost=earlier[-1].spent.cost)) if earlier and launch.counts_on else None


def _base_of(launch: Launch, below: dict[Hashable, list[Launch]]) -> ByModel | None:
    """The largest total that leaves room for what this launch is known to have spent itself."""

    def covered(marks: list[Hashable]) -> Iterator[Launch]:
        candidates = (other for mark in marks for other in below.get(mark, ())[-_LOOK_BACK:])
        earlier = (other for other in candidates if other.file != launch.file or other.position < launch.position)
        return (other for other in earlier if covers(launch.total, other.total))

    own = launch.main_loop
    if own is None:
        own = tokens_of([response for response in launch.responses if not response.agent])
    if own.covers(launch.spent) and not launch.carries_over:
        return None
    # A fork's output does not name its parent. But take away its own turn, and the parent's counts are left.
    marks: list[Hashable] = [signature(launch.spent - own)]
    for model, counts in launch.total.items():
        marks += [(model, signature(counts)), (model, signature(counts - own))]
    related: list[Hashable] = [launch.session, launch.origin, *_families(launch)]
    if launch.counts_on or launch.main_loop is None:
        marks += related
    fitting = (other for other in covered(marks) if (launch.spent - other.spent).covers(own))
    base = max(fitting, key=_size, default=None)
    if base is None and launch.carries_over:
        base = max(covered([launch.session]), key=_size, default=None)
    if base is None and launch.origin:  # Its responses overstate what it paid for if an earlier attempt was killed.
        base = max((o for o in covered([launch.origin]) if _families(o) & _families(launch)), key=_size, default=None)
    return base.total if base else None


def _families(launch: Launch) -> set[int]:
    return {total.family for total in launch.totals if total.family}
