"""Codex's rollouts and `exec --json` output, boiled down to turns and runs."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from runcost_action.agents.shared.counts import ONE_RESPONSE, Count, Counts
from runcost_action.agents.shared.session import Usage, epoch_ms
from runcost_action.files.records import Records
from runcost_action.report import Outcome

EXEC_TOOLS = ("command_execution", "collab_tool_call", "file_change", "mcp_tool_call", "web_search")
_ROLLOUT_TOOLS = frozenset(("function_call", "custom_tool_call", "local_shell_call", "web_search_call"))
_ID_IN_NAME = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=[^/]*\Z)")


class Tokens(Struct, gc=False):
    """Input contains both cache counts, and output contains reasoning."""

    input_tokens: Count
    output_tokens: Count
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    reasoning_output_tokens: Count | None = None

    def counts(self) -> Counts:
        read, written = self.cached_input_tokens, self.cache_write_input_tokens
        fresh = self.input_tokens - read - written
        return Counts(fresh, read, written, self.output_tokens, None, self.reasoning_output_tokens)


class _Spent(Tokens, gc=False):
    """Tokens that count, as opposed to a running total that only places them."""

    def __post_init__(self) -> None:
        if self.cached_input_tokens + self.cache_write_input_tokens > self.input_tokens:
            raise ValueError("More tokens are cached than were input")

    def usage(self, key: str, model: str | None, offset: int, timestamp: str | None) -> Usage:
        read, written = self.cached_input_tokens, self.cache_write_input_tokens
        fresh, output, reasoning = self.input_tokens - read - written, self.output_tokens, self.reasoning_output_tokens
        at = epoch_ms(timestamp)
        return Usage(key, model, fresh, read, written, output, None, offset, at, None, reasoning, ONE_RESPONSE)


class _Info(Struct, gc=False):
    total_token_usage: Tokens
    last_token_usage: _Spent
    model_context_window: Count | None = None


class _Settings(Struct, gc=False):
    service_tier: str | None = None


class _Item(Struct, gc=False):
    type: str | None = None
    tool: str | None = None
    agent_thread_id: str | None = None
    receiver_thread_ids: tuple[str, ...] = ()


class _Payload(Struct, gc=False):
    type: str | None = None
    id: Any = None
    name: str | None = None
    model: str | None = None
    turn_id: str | None = None
    response_id: str | None = None
    usage: _Spent | None = None
    thread_token_usage: Tokens | None = None
    info: _Info | None = None
    model_context_window: Count | None = None
    thread_settings: _Settings | None = None
    item: _Item | None = None
    agent_thread_id: str | None = None
    error: Struct | str | None = None


class RolloutLine(Struct, gc=False):
    type: str
    payload: _Payload
    timestamp: str | None = None


class ExecEvent(Struct, gc=False):
    type: str
    thread_id: str | None = None
    item: _Item | None = None
    usage: _Spent | None = None


class Header(Struct, tag=True, array_like=True, gc=False):
    thread: str
    started: int | None = None
    parent: str | None = None  # The thread whose subagent this is.
    forked_from: str | None = None
    ancestor: str | None = None  # The nearest thread whose history this one may replay.


class Turn(Struct, tag=True, array_like=True, gc=False):
    """One prompt's work. A scan yields it in parts, each with one model and tier; only the first part has the id."""

    id: str | None = None
    started: int | None = None
    ended: int | None = None
    model: str | None = None  # None: as before.
    tier: str | None = None  # None: as before. Empty: the standard one.
    usage: list[Usage] = []
    events: list[Usage] = []  # From `token_count`, keyed by the running total. Old versions have nothing else.
    total: Counts | None = None  # The thread's running total at the end.
    window: int | None = None
    outcome: Outcome | None = None
    tool_calls: int = 0
    delegates: bool = False
    children: list[str] = []


class ExecRun(Struct, tag=True, array_like=True, gc=False):
    """One `codex exec`. A part without a thread continues the one before it."""

    thread: str | None = None
    offset: int = 0
    total: Counts | None = None  # The thread's running total, earlier runs included.
    outcome: Outcome | None = None
    tool_calls: int = 0
    delegates: bool = False
    children: list[str] = []


def turn_name(turn_id: str | None, timestamp: str | None) -> str:
    return turn_id or f"at {timestamp}"


def scan_rollout(records: Records[RolloutLine]) -> list[Header | Turn]:
    reader = _RolloutReader(records)
    timestamp = described = None
    for line in records:
        kind, payload = line.type, line.payload
        if kind == "response_item":
            if payload.type in _ROLLOUT_TOOLS:
                reader.turn.tool_calls += 1
                reader.turn.delegates |= payload.name == "spawn_agent"
        elif kind == "event_msg":
            if item := payload.item:
                if item.agent_thread_id or item.tool or item.type == "EnteredReviewMode":
                    reader.add_delegation(item)
            elif payload.info:
                reader.add_token_count(payload.info, line.timestamp)
            elif payload.thread_settings:
                reader.change_settings(None, payload.thread_settings.service_tier or "")
                continue  # A resume writes this before its turn starts, so its time is not the last turn's.
            else:
                reader.add_event(payload, line.timestamp, timestamp)
        elif kind == "token_usage_record":
            reader.add_response(payload, line.timestamp)
        elif kind == "turn_context":
            reader.change_settings(payload.model, None)
        else:
            if kind == "session_meta" and isinstance(payload.id, str):
                described = payload.id
            continue
        timestamp = line.timestamp
    reader.start(Turn(), timestamp)
    return [_header(records, described), *reader.turns] if reader.is_first else [*reader.turns]


class _RolloutReader:
    def __init__(self, records: Records[RolloutLine]) -> None:
        self.turns: list[Turn] = []
        self.turn = Turn()
        self.is_first = records.offset == 0
        self._records = records
        self._total: Tokens | None = None

    def start(self, turn: Turn, last_timestamp: str | None = None) -> None:
        self.turn.ended = epoch_ms(last_timestamp) if last_timestamp else None
        self.turn.total = self._total.counts() if self._total else None
        self.turns.append(self.turn)
        self.turn, self._total = turn, None

    def change_settings(self, model: str | None, tier: str | None) -> None:
        turn = self.turn
        if model in (None, turn.model) and tier in (None, turn.tier):
            return
        if turn.usage or turn.events:
            self.start(turn := Turn(model=turn.model, tier=turn.tier))
        turn.model, turn.tier = model or turn.model, turn.tier if tier is None else tier

    def add_response(self, payload: _Payload, timestamp: str | None) -> None:
        if payload.usage is None or not payload.response_id:
            self._records.damaged("a usage record has no counts or no response id")
        if payload.usage is not None:
            key = payload.response_id or f"{timestamp} {payload.usage.counts().mark}"
            self.turn.usage.append(payload.usage.usage(key, payload.model, self._records.offset, timestamp))
            self._total = payload.thread_token_usage

    def add_token_count(self, info: _Info, timestamp: str | None) -> None:
        turn, last, self._total = self.turn, info.last_token_usage, info.total_token_usage
        turn.window = info.model_context_window or turn.window
        if not turn.usage and (last.input_tokens or last.output_tokens):
            turn.events.append(last.usage(self._total.counts().mark, None, self._records.offset, timestamp))

    def add_delegation(self, item: _Item) -> None:
        if item.agent_thread_id:
            self.turn.children.append(item.agent_thread_id)
        elif item.tool == "spawn_agent":
            self.turn.children += item.receiver_thread_ids
        elif item.type == "EnteredReviewMode":
            self.turn.delegates = True

    def add_event(self, payload: _Payload, timestamp: str | None, last_timestamp: str | None) -> None:
        if payload.type == "task_started":
            name = turn_name(payload.turn_id, timestamp)
            self.start(Turn(name, epoch_ms(timestamp), window=payload.model_context_window), last_timestamp)
        elif payload.type == "task_complete":
            self.turn.outcome = "completed" if payload.error is None else "failed"
        elif payload.type == "turn_aborted":
            self.turn.outcome = "cancelled"
        elif payload.agent_thread_id:
            self.turn.children.append(payload.agent_thread_id)


def _header(records: Records[RolloutLine], last_described: str | None) -> Header:
    """The first `session_meta` names the thread. A later one is a copy of the parent's."""
    opening = records.opening
    payload = opening.get("payload") if opening.get("type") == "session_meta" else None
    named = _ID_IN_NAME.search(records.file.name)
    thread = _text(payload, "id") or (named[0] if named else records.file.name)
    started = epoch_ms(_text(payload, "timestamp") or opening.get("timestamp"))
    spawner = _text(payload, "source", "subagent", "thread_spawn", "parent_thread_id")
    parent, forked_from = _text(payload, "parent_thread_id") or spawner, _text(payload, "forked_from_id")
    links = forked_from, parent, last_described, _text(payload, "session_id")
    return Header(thread, started, parent, forked_from, next((link for link in links if link and link != thread), None))


def _text(value: object, *path: str) -> str | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


def scan_exec(records: Records[ExecEvent]) -> Iterator[ExecRun]:
    run = ExecRun(offset=records.offset)
    for event in records:
        if event.type == "thread.started":
            if not event.thread_id:
                records.damaged("a thread has no id")
            yield run
            run = ExecRun(event.thread_id or "", records.offset)
        elif event.type == "turn.started":
            run.outcome = "unfinished"
        elif event.type == "turn.failed":
            run.outcome = "failed"
        elif event.type == "turn.completed":
            if event.usage is None:
                records.damaged("a completed turn has no usage")
            run.outcome, run.total = "completed", event.usage.counts() if event.usage else run.total
        elif item := event.item:
            run.tool_calls += event.type == "item.completed" and item.type in EXEC_TOOLS
            run.delegates |= item.type == "collab_tool_call"
            run.children += item.receiver_thread_ids if item.tool == "spawn_agent" else ()
    yield run
