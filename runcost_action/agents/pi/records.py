"""From Pi's entries to batches: the pass over the bytes."""

import re
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from runcost_action.agents.shared.counts import LARGEST_FIGURE, Amount, Count
from runcost_action.agents.shared.session import Usage, epoch_ms
from runcost_action.files.lines import JSON_FAULTS, Probe
from runcost_action.files.records import Records

AS_BEFORE = -1  # A context that is whatever the lines before these left.

_NO_ID = "an entry with usage has no id"
_SUMMARIES = ("compaction", "branch_summary")
_ROLL_UP_TOOLS = ("subagent", "bg_wait", "subagent_wait")
_SUBAGENT_NAME = re.compile(r"subagent-(\w{1,40}(?:-\w{1,40}){0,4}?)-[0-9a-f]{8}(?:-[-0-9a-f]+)?")


class _Price(Struct, gc=False):
    total: Amount


class _Counts(Struct, rename="camel", kw_only=True, gc=False):
    input: Count
    output: Count
    cache_read: Count
    cache_write: Count
    reasoning: Count | None = None
    total_tokens: Count | None = None
    cost: _Price | float  # A bare number is in a transcript's copy of the usage, which is not read.


class _Message(Struct, rename="camel", gc=False):
    role: str
    model: Any = None
    usage: _Counts | None = None
    stop_reason: str | None = None
    tool_name: str | None = None
    timestamp: int | float | str | None = None


class Entry(Struct, rename="camel", gc=False):
    type: str | None = None
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    message: _Message | None = None
    usage: _Counts | None = None
    model: str | None = None
    model_id: str | None = None
    kind: str | None = None
    name: str | None = None


class Batch(Struct, array_like=True, gc=False):
    """A run of a session's entries."""

    id: str | None = None
    started: int | None = None
    own: list[Usage] = []
    inherited: list[Usage] = []
    echoes: list[Usage] = []  # Answers as a transcript or an event stream repeats them.
    summaries: dict[str, str | None] = {}  # By key, the last model before each. None: it was before these lines.
    model: str | None = None
    context: int | None = AS_BEFORE
    readings: list[int] = []
    stop_reason: str | None = None
    ended: int | None = None
    tool_calls: int = 0
    subagent: str | None = None
    rolls_up: bool = False


def recognises(record: Probe) -> bool:
    if "recordType" in record:
        return ("runId" in record and "sourceEventType" in record) or "usage" in record.inner("message")
    kind = record.get("type")
    if kind == "session":
        return any(key in record for key in ("id", "cwd", "timestamp", "version"))
    if kind == "message":
        return "role" in record.inner("message")
    return (kind in _SUMMARIES and "usage" in record) or (kind == "usage" and "cacheRead" in record.inner("usage"))


def may_hold_usage(record: Probe) -> bool:
    if record.get("type") not in ("message", "message_end") and "recordType" not in record:
        return record.get("type") in (*_SUMMARIES, "usage") and record.get("kind") != "subagent"
    message = record.inner("message")
    return message.get("role") in ("assistant", None) or (
        "usage" in message and message.get("toolName") not in _ROLL_UP_TOOLS
    )


def salvage(record: Probe) -> Entry | None:
    """A damaged entry, with zero for each figure that cannot be read."""
    try:
        entry = msgspec.json.decode(record.text)
        for holder in (entry, entry.get("message")):
            if isinstance(holder, dict) and isinstance(usage := holder.get("usage"), dict):
                cost = usage["cost"].get("total") if isinstance(usage.get("cost"), dict) else None
                counts = {
                    name: int(_readable(usage.get(name))) for name in ("input", "output", "cacheRead", "cacheWrite")
                }
                holder["usage"] = counts | {"cost": {"total": _readable(cost)}}
        return msgspec.convert(entry, Entry)
    except JSON_FAULTS:
        return None


def _readable(figure: object) -> float:
    return figure if isinstance(figure, int | float) and 0 < figure <= LARGEST_FIGURE and figure is not True else 0


def scan(records: Records[Entry]) -> list[Batch]:
    reader = _Reader(records)
    batch, forked_at, spend = reader.batch, reader.forked_at, reader.spend
    context: int | None = AS_BEFORE
    context_after: dict[str | None, int | None] = {}  # Entries form a tree, and a branch starts from its parent's.
    entry, inherited, tool_calls, readings = Entry(), False, 0, batch.readings
    for entry in records:
        if forked_at:
            inherited = (epoch_ms(entry.timestamp) or forked_at) < forked_at
        if entry.parent_id and context_after:
            context = context_after.get(entry.parent_id)
        message = entry.message
        if message is None or entry.type != "message":
            reader.add_other(entry, inherited)
            if entry.type == "compaction":
                context = None
        elif message.role == "assistant":
            if message.model != batch.model:  # Otherwise all the answers share one string.
                batch.model = _trimmed(message.model)
            counts = message.usage
            spend(entry, counts, batch.model, message.timestamp, inherited)
            batch.stop_reason = message.stop_reason
            if counts and message.stop_reason not in ("error", "aborted"):
                used = counts.total_tokens or counts.input + counts.cache_read + counts.cache_write + counts.output
                context = used or context
                if used and not inherited:
                    readings.append(used)
        elif message.role == "toolResult":
            tool_calls += not inherited
            if message.usage is not None:
                reader.add_tool_usage(entry, message, inherited)
        context_after[entry.id] = context
    if reader.without_id is not None and context_after.keys() - {None, batch.id}:
        records.flaws.add(reader.without_id, _NO_ID)  # A version 1 session has no ids at all.
    batch.context, batch.tool_calls, batch.ended = context, tool_calls, epoch_ms(entry.timestamp)
    return [batch]


class _Reader:
    """Finds the spending in each kind of entry."""

    def __init__(self, records: Records[Entry]) -> None:
        header, self._records = records.opening, records
        is_header = header.get("type") == "session"
        self.batch = Batch(str(header.get("id")), epoch_ms(header.get("timestamp"))) if is_header else Batch()
        self.forked_at = self.batch.started if header.get("parentSession") else None
        self._version_1 = is_header and "version" not in header
        self.without_id: int | None = None  # Where such an entry is, under a version 1 header.

    def add_tool_usage(self, entry: Entry, message: _Message, inherited: bool) -> None:
        if message.tool_name in _ROLL_UP_TOOLS:
            self.batch.rolls_up |= not inherited
        else:
            self.spend(entry, message.usage, None, None, inherited)

    def add_other(self, entry: Entry, inherited: bool) -> None:
        batch, message = self.batch, entry.message
        if entry.type in _SUMMARIES and entry.usage is not None:
            if usage := self.spend(entry, entry.usage, None, None, inherited):
                batch.summaries[usage.key] = batch.model
        elif entry.type == "usage" and entry.kind == "subagent":
            batch.rolls_up |= not inherited
        elif entry.type == "usage":
            self.spend(entry, entry.usage, _trimmed(entry.model), None, inherited)
        elif entry.type == "model_change":
            batch.model = _trimmed(entry.model_id)
        elif entry.type == "session_info" and (name := _SUBAGENT_NAME.fullmatch(entry.name or "")):
            batch.subagent = name[1]
        elif entry.type == "message":
            self._records.damaged("a message entry has no message")
        elif entry.type in (None, "message_end") and message and message.role == "assistant":
            # An echo has no id, and is known by when it was requested and by its figures.
            if self.spend(Entry(id="echo"), message.usage, _trimmed(message.model), message.timestamp, False):
                echo = batch.own.pop()
                batch.echoes.append(replace(echo, key=f"echo {message.timestamp} {echo.figures}"))
            batch.stop_reason = message.stop_reason

    def spend(
        self, entry: Entry, counts: _Counts | None, model: str | None, at: object, inherited: bool
    ) -> Usage | None:
        if counts is None or type(price := counts.cost) is not _Price:
            self._records.damaged("its usage or cost is missing")
            return None
        usage = Usage(
            entry.id or "",
            model,
            counts.input,
            counts.cache_read,
            counts.cache_write,
            counts.output,
            price.total,
            self._records.offset,
            at if type(at) is int else None,
            crc32(entry.timestamp.encode()) if entry.timestamp else None,
            counts.reasoning,
        )
        if not entry.id:
            if self._version_1:
                self.without_id = self.without_id or usage.offset
            elif not inherited:  # Forking a version 1 session copies entries that have no id.
                self._records.damaged(_NO_ID)
            usage = replace(usage, key=f"{entry.timestamp} {at} {usage.figures}")
        (self.batch.inherited if inherited else self.batch.own).append(usage)
        return usage


def _trimmed(model: object) -> str | None:
    return model.strip() or None if isinstance(model, str) else None
