"""From opencode's `run --format json` events and exports to its assistant messages."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, field

from runcost_action.agents.shared.counts import Amount, Count, Counts
from runcost_action.files.lines import JSON_FAULTS, Probe
from runcost_action.files.records import Records, decoder


class _Cache(Struct, gc=False):
    read: Count
    write: Count


class _Tokens(Struct, gc=False):
    input: Count
    output: Count
    cache: _Cache
    reasoning: Count = 0
    total: Count | None = None


class _ToolMetadata(Struct, rename="camel", gc=False):
    session_id: Any = None


class _ToolState(Struct, gc=False):
    status: str | None = None
    metadata: _ToolMetadata | None = None


class _Part(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    message_id: str | None = field(default=None, name="messageID")
    call_id: str | None = field(default=None, name="callID")
    tool: str | None = None
    state: _ToolState | None = None
    reason: str | None = None
    tokens: _Tokens | None = None
    cost: Amount | None = None


class Event(Struct, gc=False):
    type: str | None = None
    timestamp: int | None = None
    session_id: str = field(default="", name="sessionID")
    part: _Part | None = None
    role: str | None = None  # Only a message of the old file store has one.


class _Time(Struct, gc=False):
    created: int | None = None
    completed: int | None = None


class _Error(Struct, gc=False):
    name: str = ""


class _Info(Struct, gc=False):
    """Of a message or of a session."""

    id: str
    role: str | None = None
    parent_id: str | None = field(default=None, name="parentID")
    model_id: str | None = field(default=None, name="modelID")
    agent: str | None = None
    time: _Time = field(default_factory=_Time)
    finish: str | None = None
    error: _Error | None = None


class _MessageInfo(_Info):
    tokens: _Tokens | None = None
    cost: Amount | None = None


class _Exported(Struct, gc=False):
    info: _MessageInfo
    parts: list[_Part] = []


class Export(Struct):
    info: _Info
    messages: list[Raw]  # Decoded one by one, so that a damaged one does not take the rest with it.


class Message(Struct, array_like=True, gc=False):
    """An assistant message, which is usually one response."""

    id: str
    offset: int
    started: int | None = None
    ended: int | None = None
    model: str | None = None
    prompt: str | None = None  # The id of the message that it answers.
    steps: dict[str, Counts] = {}
    tools: list[str] = []
    children: list[str] = []  # The sessions of its subagents. "" is one that the log does not name.
    finish: str | None = None


class Thread(Struct, array_like=True, gc=False):
    """What a run of records holds of one session."""

    id: str
    messages: list[Message] = []
    error_at: int | None = None  # The offset of the last error event.
    exported: bool = False
    created: int | None = None
    parent: str | None = None
    agent: str | None = None


def is_event(record: Probe) -> bool:
    if "sessionID" not in record:
        return False
    is_stored_message = "tokens" in record and "modelID" in record
    return "part" in record or is_stored_message or (record.get("type") == "error" and "error" in record)


def is_export(record: Probe) -> bool:
    info = record.get("info") if "messages" in record else None
    return isinstance(info, dict) and str(info.get("id")).startswith("ses_")


def may_hold_usage(record: Probe) -> bool:
    return record.get("type") == "step_finish" or "tokens" in record


def scan_events(records: Records[Event]) -> list[Thread]:
    threads: dict[str, Thread] = {}
    messages: dict[str, Message] = {}
    for event in records:
        if event.role == "assistant":
            records.damaged("it is from opencode's own store, which is not read: upload `opencode export` instead")
        if event.session_id not in threads:
            threads[event.session_id] = Thread(event.session_id)
        thread, part = threads[event.session_id], event.part
        if event.type == "error":
            thread.error_at = records.offset
        elif part and (key := part.message_id or part.id):
            if key not in messages:
                messages[key] = Message(key, records.offset, event.timestamp)
                thread.messages.append(messages[key])
            messages[key].ended = event.timestamp
            _add_part(records, messages[key], part, (event.type or "").replace("_", "-"))
        elif event.type == "step_finish":
            records.damaged("a finished step has no id")
    return list(threads.values())


def scan_exports(records: Records[Export]) -> Iterator[Thread]:
    for export in records:
        info = export.info
        messages = [message for text in export.messages if (message := _exported(records, text))]
        yield Thread(info.id, messages, None, True, info.time.created, info.parent_id, info.agent)


def _exported(records: Records[Export], text: Raw) -> Message | None:
    try:
        exported: _Exported = decoder(_Exported)(text)
    except JSON_FAULTS as error:
        records.damaged(f"a message has an unexpected shape ({error})")
        return None
    info = exported.info
    if info.role == "user":
        return None
    model = (info.model_id or "").strip() or None
    message = Message(info.id, records.offset, info.time.created, info.time.completed, model, info.parent_id)
    for part in exported.parts:
        _add_part(records, message, part, part.type)
    counts = _counts(records, info.tokens, info.cost)
    # A message of several steps has their whole cost, but only the last one's tokens.
    if len(message.steps) < 2 and counts is not None and (counts or info.finish):
        message.steps = {next(iter(message.steps), ""): counts}
    if info.error:
        message.finish = "aborted" if info.error.name == "MessageAbortedError" else "error"
    else:
        message.finish = info.finish or message.finish or ("stop" if info.time.completed or counts else None)
    return message


def _add_part(records: Records[Any], message: Message, part: _Part, kind: str | None) -> None:
    if kind == "step-finish":
        if (counts := _counts(records, part.tokens, part.cost)) is not None:
            message.steps[part.id or ""] = counts
            message.finish = part.reason or "stop"
    elif kind == "step-start":
        message.finish = None
    elif part.call_id:
        message.tools.append(part.call_id)
        if part.tool == "task" and part.state:
            child = part.state.metadata.session_id if part.state.metadata else None
            if isinstance(child, str) or part.state.status == "completed":
                message.children.append(child if isinstance(child, str) else "")


def _counts(records: Records[Any], tokens: _Tokens | None, cost: float | None) -> Counts | None:
    if tokens is None or cost is None:
        records.damaged("its tokens or its cost are missing or null")
        return None
    fresh, cache, output = tokens.input, tokens.cache, tokens.output
    # Older versions counted reasoning in both fields for OpenAI's models, which the total gives away.
    if tokens.total != fresh + cache.read + cache.write + output or output < tokens.reasoning:
        output += tokens.reasoning
    return Counts(fresh, cache.read, cache.write, output, cost, tokens.reasoning)
