"""Gathers Gemini CLI's chat files into turns, each response once and each subagent with the turn that started it."""

import re
from collections import defaultdict
from typing import Any

from msgspec import Struct

from runcost_action.agents.gemini.records import Message, rewritten
from runcost_action.agents.shared.contract import Log
from runcost_action.agents.shared.counts import Counts
from runcost_action.agents.shared.session import Damage, Usage

_PARENT_FOLDER = re.compile(r"(?:\A|/)([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/[^/]+\Z")


class Response(Struct, gc=False):
    log: Log[Any]  # The shortest file that holds it, which is the earliest upload.
    prompt: str  # The id of the prompt that it answers.
    usage: Usage
    tool_calls: int
    subagent: str | None
    stage: str


Turn = list[Response]


class Chats(Struct):
    turns: dict[str | None, list[Turn]]  # By session. None holds the chats whose session or parent is unknown.
    damage: list[Damage]


def spent_in(turn: Turn) -> Counts:
    return sum((Counts.of(response.usage) for response in turn), Counts())


def gather(logs: list[Log[Any]]) -> Chats:
    turns: dict[tuple[str | None, str], Turn] = defaultdict(list)
    started_by: dict[str, tuple[tuple[str | None, str], str]] = {}  # A subagent's turn and stage.
    seen: dict[str, Response] = {}
    damage = []
    for log in sorted(logs, key=_order):
        chat, prompt = log.facts[0], ""
        folder = _PARENT_FOLDER.search(log.file.name) if chat.subagent else None
        parent, stage = started_by.get(chat.session) or (None, log.stage)
        if chat.subagent and not parent:
            parent = folder[1] if folder else None, chat.session
        for message in _last_versions(log.facts[1:]):
            prompt = message.id if message.is_prompt else prompt
            turn, usage = parent or (chat.session or None, prompt), message.usage
            first = None
            if usage:
                response = Response(log, prompt, usage, message.tool_calls, chat.session if parent else None, stage)
                first = seen.setdefault(usage.key, response)
                if first is response:
                    turns[turn].append(response)
                elif first.usage.figures != usage.figures:
                    damage.append(Damage(log.file, usage.offset, "it disagrees with another copy of this response"))
            for subagent in message.subagents:
                started_by.setdefault(subagent, (turn, first.stage if first else stage))
    by_session = defaultdict(list)
    for (session, _), responses in turns.items():
        by_session[session].append(responses)
    return Chats(by_session, damage)


def _order(log: Log[Any]) -> tuple[object, ...]:
    """Parents before their subagents, and a chat's shorter uploads before its longer ones."""
    chat = log.facts[0]
    return chat.subagent, chat.started or 0, log.file.size, log.order(None)


def _last_versions(messages: list[Message]) -> list[Message]:
    latest: dict[str, Message] = {}
    for message in messages:
        latest[message.id] = rewritten(latest.get(message.id), message)
    return list(latest.values())
