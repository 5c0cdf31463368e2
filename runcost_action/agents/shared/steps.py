"""Makes a session of the work that one session did in one stage, and says what its logs cannot show."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from runcost_action.agents.shared import measures
from runcost_action.agents.shared.caveats import KILLED
from runcost_action.agents.shared.claims import size_of
from runcost_action.agents.shared.contract import Log
from runcost_action.agents.shared.counts import Counts
from runcost_action.agents.shared.session import Caveat, Session, Usage
from runcost_action.agents.shared.trace import Rules, Subagent, Trace
from runcost_action.agents.shared.work import Work, Worklist, grouped, in_totals, sum_of
from runcost_action.report import Outcome


class Steps:
    def __init__(self, rules: Rules, logs: dict[Trace, Log[Trace]], worklist: Worklist) -> None:
        self._rules, self._logs, self._worklist = rules, logs, worklist
        self._present = {work.trace.session for work in worklist.work}
        self._spending = {work.trace.session for work in worklist.work if work.usage}
        self._children: dict[str | None, set[str]] = defaultdict(set)
        self._subagents: dict[str | None, list[Subagent]] = defaultdict(list)
        for work in worklist.work:
            self._subagents[work.trace.session] += work.subagents
            if work.parent and work.trace.session:
                self._children[work.parent].add(work.trace.session)
        self._calls = {each.session: each.call for started in self._subagents.values() for each in started if each.call}
        self._lacking = {
            session
            for session, started in self._subagents.items()
            if started and measures.lacks_subagents(started, self._present, self._children[session])
        }
        self._smallest_totals = self._find_smallest_totals() if rules.possible_fork else []

    def sessions(self) -> Iterator[Session]:
        def step_of(work: Work) -> tuple[Trace, str | None]:
            """An output that names no session is one step with the history that it claims, and the reverse."""
            is_main = work.parent is None and work.home.is_output
            return work.home, work.home.session if is_main else work.trace.session

        for (home, _), step in grouped(self._worklist.work, step_of).items():
            session = self._session(home, step)
            if session.usage or session.covered or session.caveats:
                yield session

    def _session(self, home: Trace, step: list[Work]) -> Session:
        history = [work for work in step if not work.trace.is_output]
        output = [work for work in step if work.trace.is_output]
        # The history says more than the output, unless it was copied while the process went on.
        output_says_more = any(work.usage for work in output) or any(size_of(work.trace) for work in output)
        fullest = output if output_says_more or not history else history
        told = history or output
        trace, log, first = told[-1].trace, self._logs[home], step[0]

        usage: list[Usage] = []
        covered: list[Usage] = []
        for work in step:
            file = self._logs[work.trace].file
            usage += work.usage if file is log.file else [replace(spent, file=file) for spent in work.usage]
            covered += [replace(spent, file=file) for spent in work.covered]
        readings = measures.readings_of(covered or usage)
        started = (output[0].trace.started if output else None) or next((w.started for w in told if w.started), None)
        ended = max(work.ended or 0 for work in step)
        shares_total = first.leader is not None and self._rules.totals_hold_subagents
        return Session(
            file=log.file,
            stage=log.stage,
            agent=trace.agent or self._rules.name,
            usage=usage,
            covered=covered,
            id=first.leader.trace.session if first.leader and shares_total else trace.session or home.session,
            name=trace.name,
            subagent=first.parent is not None,
            parent=first.parent or None,
            started_by=self._calls.get(trace.session) if first.parent else None,
            project=trace.project or home.project,
            observer=self._rules.observer,
            model=_main_model(usage) or trace.model,
            outcome=_outcome(step, fullest),
            context=measures.context_of(readings, trace.window),
            readings=readings,
            compactions=[at for work in told for at in work.turn.compactions],
            started=started or trace.started,
            duration_ms=measures.duration_ms(started, ended),
            tool_calls=_tool_calls(history, output),
            caveats=tuple(dict.fromkeys(self._caveats(home, step, fullest))),
            transcripts=tuple(dict.fromkeys((self._logs[w.trace].file, w.trace.transcript or w.turn.id) for w in told)),
            spent_before=self._spent_before(step),
            carried=self._carried(home, step),
            forked_from=trace.forked_from,
            includes_subagents=self._rules.totals_hold_subagents and first.parent is None and size_of(home) > 0,
        )

    def _spent_before(self, step: list[Work]) -> tuple[int, int] | None:
        first = step[0]
        if first.trace.is_output:  # No history says whether this process resumed its session.
            return (0, 0) if first.trace.total and first.trace.total.is_running else None
        if first.trace.forked_from is None or first.turn.reached is None:
            return 0, 0
        before = first.turn.reached - sum_of(in_totals(self._rules, [first]))
        return before.prompt, before.output

    def _carried(self, home: Trace, step: list[Work]) -> tuple[int, int] | None:
        """What an output's running total, counted whole, holds beyond the responses that the output shows."""
        if not (home.total and home.total.is_running and step[0].trace.is_output and step[0].turn.usage):
            return None
        added = _added_by_total(step)
        is_whole = sum_of(spent for work in step for spent in work.usage).tokens == size_of(home)
        return (added.prompt, added.output) if added and is_whole else None

    def _caveats(self, home: Trace, step: list[Work], fullest: list[Work]) -> Iterator[Caveat]:
        rules, session, is_main = self._rules, step[0].trace.session, step[0].parent is None
        has_total = home.is_output and size_of(home) > 0 and (is_main or rules.totals_hold_subagents)
        if not has_total:
            yield from self._gaps_without_total(step, fullest)
        elif is_main and self._is_doubtful_match(home, step):
            yield rules.unmatched
        holds_subagents = has_total and rules.totals_hold_subagents
        if session in self._lacking and not holds_subagents and any(work.subagents for work in step):
            yield rules.subagent_missing
        if any(spent.model is None for work in step if work.trace.is_output for spent in work.usage):
            yield rules.no_model
        if rules.possible_fork and has_total and self._may_be_fork(home, step):
            yield rules.possible_fork
        for work in step:
            yield from work.caveats

    def _gaps_without_total(self, step: list[Work], fullest: list[Work]) -> Iterator[Caveat]:
        rules, session = self._rules, step[0].trace.session
        counted = self._worklist.counted
        pending = {key for work in step for key in work.turn.pending if key not in counted}
        pending_in_history = {key for work in step if not work.trace.is_output for key in work.turn.pending}
        has_usage = any(work.turn.usage or work.usage for work in step)
        is_only_output = all(work.trace.is_output for work in step)
        outcomes = [*(work.outcome for work in fullest), _outcome(step, fullest)]
        only_delegates = "completed" in outcomes and session in self._children  # As in a review.

        if pending - pending_in_history or (is_only_output and not has_usage and not only_delegates):
            yield rules.no_usage
        elif pending or measures.was_killed(outcomes):
            yield KILLED
        elif "completed" in outcomes and session not in self._spending and not self._subagents[session]:
            if not only_delegates:
                yield rules.not_recorded
        elif rules.history_only and has_usage and step[0].leader is None:
            yield rules.history_only

    def _is_doubtful_match(self, output: Trace, step: list[Work]) -> bool:
        """Whether turns that were only matched by size may be another process's, and so not in this total."""
        claimed = [work for work in step if not work.trace.is_output and work.turn.usage]
        total = output.total
        if total is None or total.is_running or not claimed:
            return False
        if total.own_tokens is not None:
            return sum_of(spent for work in claimed for spent in work.usage).tokens != total.own_tokens
        # A process has one prompt. A second is beyond doubt only if it has the process's time, or the sum is exact.
        several_prompts = len({work.turn.id for work in claimed}) > 1
        return (
            several_prompts and not output.started and sum_of(in_totals(self._rules, claimed)).tokens != size_of(output)
        )

    def _may_be_fork(self, output: Trace, step: list[Work]) -> bool:
        """Whether a running total was counted whole, although another session's could be the start of it."""
        others = [tokens for tokens, session in self._smallest_totals if session != output.session]
        if not others or not step[0].trace.is_output:
            return False
        is_whole = sum_of(spent for work in step for spent in work.usage).tokens == size_of(output)
        return is_whole and others[0] < _added_by_total(step).tokens

    def _find_smallest_totals(self) -> list[tuple[int, str | None]]:
        """The two main sessions with the least that a fork could have started from."""
        if not any(size_of(trace) for trace in self._logs):
            return []
        smallest: dict[str | None, int] = {}
        for work in self._worklist.work:
            size = size_of(work.trace) or (work.turn.reached or sum_of(work.usage)).tokens
            if size and work.parent is None:
                smallest[work.trace.session] = min(size, smallest.get(work.trace.session, size))
        return sorted(((size, session) for session, size in smallest.items()), key=lambda pair: pair[0])[:2]


def _added_by_total(step: list[Work]) -> Counts:
    return sum_of(spent for work in step for spent in work.usage if spent.kind == "sum")


def _outcome(step: list[Work], fullest: list[Work]) -> Outcome | None:
    """A history may not say how a turn ended, and only the output shows some failures."""
    last = step[-1]
    if last.trace.is_output and (fullest[-1].outcome is None or last.outcome == "failed"):
        return last.outcome
    return fullest[-1].outcome


def _main_model(usage: list[Usage]) -> str | None:
    """The model of the last response. Where there are only sums, that of the largest."""
    last = next((spent for spent in reversed(usage) if spent.kind == "response"), None)
    main = last or max(usage, key=lambda spent: spent.prompt + spent.output, default=None)
    return main.model if main else None


def _tool_calls(history: list[Work], output: list[Work]) -> int | None:
    """An output repeats its history's calls. Its own count may include subagents', so it is the second choice."""
    in_history = [work.tool_calls for work in history if work.tool_calls is not None]
    in_output = [work.tool_calls for work in output if work.tool_calls is not None]
    if in_history and any(work.turn.usage for work in output):
        return max(sum(in_history), sum(in_output))
    counts = in_history or in_output
    return sum(counts) if counts else None
