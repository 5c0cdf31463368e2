"""Splits Codex threads into steps. Rollouts give the figures, and each `exec` output claims its turn for its stage."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from runcost_action.agents.codex.records import ExecRun, Turn
from runcost_action.agents.codex.threads import Run, Thread, gather
from runcost_action.agents.shared.caveats import INHERITED, KILLED
from runcost_action.agents.shared.contract import Log
from runcost_action.agents.shared.counts import SEVERAL_RESPONSES, Counts, increments
from runcost_action.agents.shared.session import Caveat, Session, gap
from runcost_action.report import Context

NAME = "Codex"

NO_USAGE = gap(
    "codex-no-usage",
    "Codex prints no usage for a review, or for a run that fails or is killed. Upload its `sessions` folder.",
)
NOT_RECORDED = gap("codex-not-recorded", "A Codex rollout shows work but no token counts.")
SUBAGENT_MISSING = gap(
    "codex-subagent-missing", "Codex ran subagents whose rollouts are missing. Upload its whole `sessions` folder."
)
NO_MODEL = Caveat("codex-no-model", "The output of `codex exec` names no model. Upload Codex's `sessions` folder.")
MAY_BE_FORK = Caveat(
    "codex-possible-fork",
    "If a `codex exec` run was forked from another, their shared history is counted twice. "
    "Upload Codex's `sessions` folder to rule that out.",
)


class _Span(Struct, gc=False):
    """A turn as one rollout has it, and the run that it was."""

    log: Log[Any]
    turn: Turn
    total: Counts = Counts()
    run: Run | None = None


def assemble(logs: list[Log[Any]]) -> Iterator[Session]:
    threads = gather(logs)
    assembly = _Assembly(threads)
    for thread in threads.values():
        yield from assembly.sessions(thread)


class _Assembly:
    def __init__(self, threads: dict[str, Thread]) -> None:
        self._threads = threads
        self._parents = {thread.header.parent for thread in threads.values()}
        self._spawned_in = {
            child: run.log.stage for thread in threads.values() for run in thread.runs for child in run.facts.children
        }
        self._timelines: dict[str | None, list[tuple[int, str]]] = {}  # When each parent entered each of its stages.
        self._smallest_totals = _smallest_totals(threads) if any(thread.runs for thread in threads.values()) else []

    def sessions(self, thread: Thread) -> Iterator[Session]:
        spans = [_Span(log, turn) for log, turns in thread.rollouts for turn in turns]
        runs = _distinct(thread.runs)
        if runs:
            spans = _with_totals(spans)
            _claim(spans, runs)
        sessions = [*self._from_rollouts(thread, spans), *self._from_outputs(thread, spans, runs)]
        if thread.header.thread in self._parents:
            self._timelines[thread.header.thread] = [
                (session.started or 0, session.stage)
                for session in sorted(sessions, key=lambda session: session.started or 0)
                if session.started or not spans
            ]
        return (session for session in sessions if session.usage or session.caveats)

    def _from_rollouts(self, thread: Thread, spans: list[_Span]) -> Iterator[Session]:
        header = thread.header
        outcomes = {span.turn.id: span.turn.outcome for span in spans}  # The longest rollout has the last word.
        told: dict[str | None, tuple[int, int]] = {}
        groups: dict[tuple[int, Run | None, str], list[_Span]] = defaultdict(list)
        for span in spans:
            turn, before = span.turn, told.get(span.turn.id) if span.turn.id else None
            told[turn.id] = turn.tool_calls, len(turn.usage)
            if before == told[turn.id]:  # Its usage still goes to be counted, which checks that the copies agree.
                turn = Turn(usage=turn.usage)
            elif before:
                turn = replace(turn, tool_calls=max(turn.tool_calls - before[0], 0))
            stage = span.run.log.stage if span.run else self._stage_of_subagent(thread, span.turn) or span.log.stage
            groups[id(span.log), span.run, stage].append(_Span(span.log, turn))
        for (_, run, stage), members in groups.items():
            file, turns = members[0].log.file, [member.turn for member in members]
            usage = [spent for turn in turns for spent in turn.usage]
            new = [turn for turn in turns if turn.id or turn.ended]
            ends = [outcomes[turn.id] for turn in new]
            is_cut = ("unfinished" in ends or "cancelled" in ends) and (run is None or run.facts.total is None)
            delegates = any(turn.delegates for turn in new)
            children = [child for turn in new for child in turn.children] + (run.facts.children if run else [])
            applies = {
                KILLED: is_cut,
                NOT_RECORDED: "completed" in ends and not (delegates or any(span.turn.usage for span in spans)),
                SUBAGENT_MISSING: self._lacks_subagents(thread, delegates, children),
                INHERITED: thread.replays_absent_parent,
            }
            readings = [u.prompt + u.output for turn in new for u in turn.usage]
            started = next((turn.started for turn in new if turn.started), header.started)
            ended = max((turn.ended or 0 for turn in new), default=0)
            yield Session(
                file=file,
                stage=stage,
                agent=NAME,
                usage=usage,
                id=header.thread,
                subagent=header.parent is not None,
                outcome=ends[-1] if ends else None,
                context=Context(readings[-1], new[-1].window) if readings else None,
                readings=readings,
                started=started if new else None,
                duration_ms=max(ended - started, 0) if started and ended else None,
                tool_calls=sum(turn.tool_calls for turn in new),
                caveats=tuple(caveat for caveat, holds in applies.items() if holds),
                transcripts=tuple(dict.fromkeys((file, turn.id or "") for turn in new)),
            )

    def _from_outputs(self, thread: Thread, spans: list[_Span], runs: list[Run]) -> Iterator[Session]:
        """What the runs' totals hold beyond the rollouts, which is everything if there are none."""
        if not runs:
            return
        name, claimed = thread.header.thread, {span.run for span in spans}
        recorded = max((span.total for span in spans), key=lambda total: total.tokens, default=Counts())
        model = spans[-1].turn.model if spans else None
        for run, added in increments(runs, lambda run: run.facts.total or Counts(), recorded):
            facts, total = run.facts, run.facts.total or Counts()
            if total.tokens <= recorded.tokens:
                added = Counts()
            if not added and (run in claimed or total):
                continue
            usage = added.usage(f"{name} total {total.mark}", model, offset=facts.offset, pricing=SEVERAL_RESPONSES)
            others = (tokens for tokens, other in self._smallest_totals if other != name)
            applies = {
                NO_USAGE: facts.outcome != "completed" or not (total or name in self._parents),
                NO_MODEL: bool(added) and model is None,
                MAY_BE_FORK: added.tokens == total.tokens > next(others, total.tokens),
                SUBAGENT_MISSING: self._lacks_subagents(thread, facts.delegates, facts.children),
            }
            yield Session(
                file=run.log.file,
                stage=run.log.stage,
                agent=NAME,
                usage=[usage] if added else [],
                id=name,
                outcome=facts.outcome,
                tool_calls=None if run in claimed else facts.tool_calls,
                caveats=tuple(caveat for caveat, holds in applies.items() if holds),
                transcripts=((run.log.file, str(run.number)),),
            )

    def _stage_of_subagent(self, thread: Thread, turn: Turn) -> str | None:
        """The stage that the parent was in when this turn started."""
        header = thread.header
        timeline = self._timelines.get(header.parent)
        if not timeline or not timeline[0][0]:  # The parent's output has no times, but it names what it spawns.
            return self._spawned_in.get(header.thread) or (timeline[-1][1] if timeline else None)
        after = bisect_right(timeline, turn.started or header.started or 0, key=lambda entry: entry[0])
        return timeline[max(after - 1, 0)][1]

    def _lacks_subagents(self, thread: Thread, delegates: bool, children: list[str]) -> bool:
        if children:
            return any(child not in self._threads for child in children)
        return delegates and thread.header.thread not in self._parents


def _smallest_totals(threads: dict[str, Thread]) -> list[tuple[int, str]]:
    """The two threads with the least that a fork could have started from."""
    smallest = []
    for name, thread in threads.items():
        turns = (turn for _, turns in thread.rollouts for turn in turns)
        totals = [run.facts.total for run in thread.runs] + [turn.total or _spent_in(turn) for turn in turns]
        if not thread.header.parent and (sizes := [total.tokens for total in totals if total]):
            smallest.append((min(sizes), name))
    return sorted(smallest)[:2]


def _spent_in(turn: Turn) -> Counts:
    return sum(map(Counts.of, turn.usage), Counts())


def _distinct(runs: list[Run]) -> list[Run]:
    first: dict[object, Run] = {}
    for run in runs:
        facts = run.facts
        first.setdefault(facts.total or (facts.outcome, facts.tool_calls, run.log.file.size, run.number), run)
    return list(first.values())


def _with_totals(spans: list[_Span]) -> list[_Span]:
    """Gives each turn the thread's total at its end. Where a rollout marks no turns, each response is one."""
    result: list[_Span] = []
    for span in spans:
        turn = span.turn
        spent = _spent_in(turn)
        before = result[-1].total if result and result[-1].log is span.log else Counts()
        total = turn.total or before + spent
        if turn.id is None:
            reached = total - spent
            for usage in turn.usage[:-1]:
                reached += Counts.of(usage)
                result.append(_Span(span.log, Turn(usage=[usage], ended=usage.at, window=turn.window), reached))
            turn = replace(turn, usage=turn.usage[-1:])
        result.append(_Span(span.log, turn, total))
    return result


def _claim(spans: list[_Span], runs: list[Run]) -> None:
    """A run with a total was the turn that ended on it. One without was a turn that no other run accounts for."""
    fullest = sorted({s.turn.id: s for s in spans if s.turn.id}.values(), key=lambda span: span.total.tokens)
    totalled = sorted((run for run in runs if run.facts.total is not None), key=_size)
    claims: dict[str | None, Run] = {}
    for run in totalled:
        index = bisect_left(fullest, _size(run), key=lambda span: span.total.tokens)
        if index < len(fullest):
            claims.setdefault(fullest[index].turn.id, run)
        elif fullest and fullest[-1].turn.outcome == "unfinished":  # The rollout was copied while the run went on.
            claims.setdefault(fullest[-1].turn.id, run)
    stopped = sorted((run for run in runs if run.facts.total is None), key=lambda run: _likeness(run.facts))
    free = [span.turn for span in reversed(fullest) if span.turn.id not in claims]
    free = sorted(free, key=lambda turn: turn.outcome == "completed")[: len(stopped)]
    claims.update(zip((turn.id for turn in sorted(free, key=_likeness)), stopped, strict=False))
    for span in spans:
        if span.turn.id:
            span.run = claims.get(span.turn.id)
        else:
            index = bisect_left(totalled, span.total.tokens, key=_size)
            span.run = totalled[index] if index < len(totalled) else next(iter(stopped), None)


def _size(run: Run) -> int:
    return run.facts.total.tokens if run.facts.total else 0


def _likeness(work: Turn | ExecRun) -> tuple[bool, int]:
    """Puts stopped runs and their turns in the same order, by what both records show."""
    return work.outcome == "failed", work.tool_calls
