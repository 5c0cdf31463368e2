"""Counts each response once, however many logs hold it."""

from collections import defaultdict
from math import fsum
from typing import NamedTuple

from msgspec.structs import replace

from runcost_action.agents.shared.caveats import INHERITED
from runcost_action.agents.shared.session import Caveat, Damage, Session, Usage


class Counted(NamedTuple):
    sessions: list[Session]  # Each holds only the usage that belongs to it.
    damage: list[Damage]
    caveats: list[Caveat]


def count_once(by_agent: list[list[Session]]) -> Counted:
    counted = Counted([], [], [])
    kept = [_drop_copies(sessions, counted) for sessions in by_agent]
    counted.sessions.extend(_drop_second_records(kept))
    return counted


def _drop_copies(sessions: list[Session], counted: Counted) -> list[Session]:
    seen: dict[object, Usage] = {}
    first_with_key = seen.setdefault

    def is_another(session: Session, usage: Usage, first: Usage) -> bool:
        """Whether usage with the key of `first` and other figures is a response of its own."""
        if usage.stamp and first.stamp and usage.stamp != first.stamp:
            first = first_with_key((usage.key, usage.stamp), usage)
        if first.figures != usage.figures:
            counted.damage.append(Damage(session.file, usage.offset, "it disagrees with another copy of this response"))
        return first is usage

    kept = []
    for session in sessions:
        own = [
            usage
            for usage in session.usage
            if (first := first_with_key(usage.key, usage)) is usage
            or (first.figures != usage.figures and is_another(session, usage, first))
        ]
        if own or not (session.usage or session.inherited):
            kept.append(session if len(own) == len(session.usage) else replace(session, usage=own))
    for session in sessions:
        for usage in session.inherited:
            original = seen.get(usage.key)
            if original is None or (original.figures != usage.figures and is_another(session, usage, original)):
                counted.caveats.append(INHERITED)
    return kept


def _drop_second_records(by_agent: list[list[Session]]) -> list[Session]:
    """Factory, an ACP client and the agent can each log one session. The fullest record of it counts."""
    if len(by_agent) == 1:
        return by_agent[0]
    records: dict[object, dict[int, list[Session]]] = defaultdict(lambda: defaultdict(list))
    for agent, sessions in enumerate(by_agent):
        for session in sessions:
            records[session.id or id(session)][agent].append(session)
    kept = []
    for versions in records.values():
        first, fullest = next(iter(versions.values()))[0], max(versions.values(), key=_fullness)
        if first.name and not first.subagent and first is not fullest[0]:  # A Factory step keeps its name and run.
            main, *rest = (replace(session, stage=first.stage, run=first.run) for session in fullest)
            main = replace(main, started=first.started, duration_ms=first.duration_ms)
            fullest = [replace(main, name=first.name, chunks=first.chunks, outcome=first.outcome), *rest]
        kept += fullest
    return kept


def _fullness(sessions: list[Session]) -> tuple[float, int]:
    usages = [usage for session in sessions for usage in session.usage]
    return round(fsum(usage.cost or 0 for usage in usages), 9), sum(u.input + u.cache_read + u.output for u in usages)
