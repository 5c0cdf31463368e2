"""Gathers each Codex thread from all the files that record it."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from runcost_action.agents.codex.records import ExecRun, Header, Turn
from runcost_action.agents.shared.contract import Log
from runcost_action.agents.shared.counts import Counts
from runcost_action.agents.shared.session import Pricing, Usage

_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")


class Run(Struct, eq=False, gc=False):
    """One `codex exec`, and where its output lies."""

    log: Log[Any]
    number: int  # Among the runs of its file.
    facts: ExecRun


class Thread(Struct, gc=False):
    header: Header
    rollouts: list[tuple[Log[Any], list[Turn]]] = []  # Shortest first: a later upload repeats an earlier one.
    runs: list[Run] = []
    replays_absent_parent: bool = False


def gather(logs: list[Log[Any]]) -> dict[str, Thread]:
    """By id, parents first. The turns are whole, and hold in `usage` what the thread itself spent."""
    threads: dict[str, Thread] = {}
    rollouts = [log for log in logs if log.facts and isinstance(log.facts[0], Header)]
    for log in sorted(rollouts, key=lambda log: (log.facts[0].started or 0, log.file.size, log.order(None))):
        header = log.facts[0]
        threads.setdefault(header.thread, Thread(header)).rollouts.append((log, _whole_turns(log.facts[1:])))
    forked = {thread.header.ancestor for thread in threads.values()}
    histories = {name: _history(thread) for name, thread in threads.items() if name in forked}
    for thread in threads.values():
        history = histories.get(thread.header.ancestor or "")
        thread.rollouts = [(log, _own_turns(thread, turns, history)) for log, turns in thread.rollouts]

    without_rollout: dict[str, Thread] = {}
    outputs = [log for log in logs if log.facts and isinstance(log.facts[0], ExecRun)]
    for log in sorted(outputs, key=lambda log: log.order(None)):
        for run in _whole_runs(log):
            # Output whose first line is lost can only be told from other threads by its figures.
            name = run.facts.thread or f"unnamed {(run.facts.total or Counts()).mark}"
            (threads.get(name) or without_rollout.setdefault(name, Thread(Header(name)))).runs.append(run)
    return without_rollout | threads


def _whole_turns(parts: list[Turn]) -> list[Turn]:
    turns = [Turn()]
    model = tier = None
    for part in parts:
        model, tier = part.model or model, tier if part.tier is None else part.tier
        if part.id:
            turns.append(Turn(part.id, part.started, window=turns[-1].window, outcome="unfinished"))
        turn = turns[-1]
        turn.usage += _with_settings(part.usage, model, tier)
        turn.events += _with_settings(part.events, model, tier)
        turn.model = model
        turn.ended = part.ended or turn.ended
        turn.total = part.total or turn.total
        turn.window = part.window or turn.window
        turn.outcome = part.outcome or turn.outcome
        turn.tool_calls += part.tool_calls
        turn.delegates |= part.delegates
        turn.children += part.children
    unmarked = turns[0]
    return turns if unmarked.usage or unmarked.events or unmarked.tool_calls or unmarked.delegates else turns[1:]


def _with_settings(usages: list[Usage], model: str | None, tier: str | None) -> list[Usage]:
    if tier:
        pricing = Pricing(service_tier=tier)
        usages = [replace(usage, pricing=pricing) for usage in usages]
    return [usage if usage.model else replace(usage, model=model) for usage in usages]


def _history(thread: Thread) -> set[str | None]:
    """The turn ids and running totals that a fork of this thread may replay."""
    turns = [turn for _, turns in thread.rollouts for turn in turns]
    totals = {turn.total.mark for turn in turns if turn.total}
    return {*totals, *(turn.id for turn in turns if turn.id), *(event.key for turn in turns for event in turn.events)}


def _own_turns(thread: Thread, turns: list[Turn], history: set[str | None] | None) -> list[Turn]:
    header, own, replayed = thread.header, [], history or set()
    seen: set[str] = set()
    for turn in turns:
        is_replay = turn.id in replayed or (header.forked_from and _predates(turn.id, header.thread))
        # Without turn ids a replay cannot always be told, so forks of one parent share their keys.
        owner = header.thread if turn.id else header.ancestor or header.thread
        for event in _unrecorded(turn):
            if not (is_replay or event.key in seen or event.key in replayed):
                turn.usage.append(replace(event, key=f"{owner} {event.key}"))
            seen.add(event.key)
        if turn.total:
            seen.add(turn.total.mark)
        if turn.usage or not is_replay:
            own.append(turn)
        elif turn.events and history is None:
            thread.replays_absent_parent = True
    return own


def _unrecorded(turn: Turn) -> list[Usage]:
    """The `token_count` events that no usage record repeats. One turn is all written by one version of Codex."""
    if not turn.usage:
        return turn.events
    return [] if turn.id else [event for event in turn.events if event.offset < turn.usage[0].offset]


def _predates(turn: str | None, thread: str) -> bool:
    """A replayed line gets a new timestamp, but its turn keeps its id, and version 7 UUIDs begin with their time."""
    return bool(turn and _TIME_ORDERED_ID.match(turn) and _TIME_ORDERED_ID.match(thread) and turn[:13] < thread[:13])


def _whole_runs(log: Log[ExecRun]) -> list[Run]:
    runs = [ExecRun()]
    for part in log.facts:
        if part.thread is not None:
            runs.append(ExecRun(part.thread, part.offset, outcome="unfinished"))
        run = runs[-1]
        run.total = run.total if part.total is None else part.total
        run.outcome = part.outcome or run.outcome
        run.tool_calls += part.tool_calls
        run.delegates |= part.delegates
        run.children += part.children
    return [Run(log, number, run) for number, run in enumerate(runs) if run.outcome]
