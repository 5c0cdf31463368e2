"""What was said and done in a session. Only the run-detail page reads it; it never reaches a report."""

import sys
from typing import Literal

import msgspec
from msgspec import Struct

# "prompt" is what a person or a calling agent asked, "text" and "reasoning" are the model's, and "output" is a step's
# structured result. "command" is a slash command, "notice" is anything else that the agent's program put in.
Kind = Literal["prompt", "text", "reasoning", "output", "error", "compaction", "command", "notice"]
ToolState = Literal["running", "complete", "failed", "interrupted", "not run"]

# In characters. The two limits are for a tool's input or output; a message may be several times longer.
_LONGEST, _SHORTEST, _MESSAGE_FACTOR = 2**15, 2**8, 4
_LONGEST_LABEL = 300
_MARKUP = 250  # What an entry takes on the page besides its text.


class Message(Struct):
    kind: Kind
    text: str
    omitted: int = 0  # Characters cut from its end.


class Excerpt(Struct, frozen=True):
    """A tool's input or output as text."""

    text: str
    omitted: int = 0


class ToolCall(Struct):
    label: str = "Tool call"
    kind: str | None = None
    state: ToolState = "running"
    input: object = None  # As the agent gave it, or an Excerpt if that was too long.
    output: object = None


class Transcript:
    """One session's entries in order, put together from pieces and updates.

    It keeps within `room` characters: first by cutting its longest texts, then by leaving out entries in the middle.
    """

    def __init__(self, room: int = sys.maxsize) -> None:
        self.response_id: str | None = None
        self.entries: list[Message | ToolCall] = []
        self.used = 0
        self.gap: int | None = None  # The index in `entries` at which some are left out.
        self.dropped = 0  # Added to an index after the gap, it gives a number that the entry keeps.
        self._room = room
        self._longest = _LONGEST
        self._calls: dict[str, ToolCall] = {}
        self._call_ids: list[str | None] = []  # One for each entry.

    def say(self, kind: Kind, text: str, *, continued: bool = False) -> None:
        """Add a message. A `continued` piece joins the last entry if that is a message of the same kind."""
        if not text or not self._room:
            return
        last = self.entries[-1] if self.entries and self.gap != len(self.entries) else None
        if continued and isinstance(last, Message) and last.kind == kind:
            self.used -= _size(last)
        else:
            last = Message(kind, "")
            self._append(last, None)
        if last.omitted:
            last.omitted += len(text)
        else:
            last.text += text
        self._admit(last)

    def tool(
        self,
        call_id: str,
        *,
        label: str | None = None,
        kind: str | None = None,
        state: ToolState | None = None,
        input: object = None,
        output: object = None,
        subagent: str | None = None,
    ) -> None:
        """Add a tool call, or update the one with this id. What is left out stays as it was."""
        call = self._calls.get(call_id)
        if call is not None:
            self.used -= _size(call)
        elif self._room and (self.gap is None or label or kind):  # Otherwise its start was left out.
            call = self._calls[call_id] = ToolCall()
            self._append(call, call_id)
        else:
            return
        call.label = _brief(label) if label else call.label
        call.kind = _brief(kind) if kind else call.kind
        call.state = state or call.state
        call.input = call.input if input is None else input
        call.output = call.output if output is None else output
        self._admit(call)

    def part_of(self, response_id: str | None) -> None:
        """The current record is a part of this response, in a log that spreads a response over several records."""
        self.response_id = response_id

    def end_calls(self, state: ToolState) -> None:
        """The calls that still wait for a result will get none."""
        for call in self._calls.values():
            if call.state == "running":
                call.state = state

    def clear(self) -> None:
        """What was told so far turns out to be another session's."""
        while self.entries:
            self._drop(-1)
        self.gap, self.dropped = None, 0

    def resize(self, room: int) -> None:
        self._room = room
        self._make_room()

    def skip(self) -> None:
        """Some of the log is passed over, so the entries that follow are the first ones after the gap."""
        self.gap = len(self.entries) if self.gap is None else self.gap
        while len(self.entries) > self.gap:
            self._drop(-1)

    def _append(self, entry: Message | ToolCall, call_id: str | None) -> None:
        self.entries.append(entry)
        self._call_ids.append(call_id)

    def _admit(self, entry: Message | ToolCall) -> None:
        self.used += _size(_cut(entry, self._longest))
        self._make_room()

    def _make_room(self) -> None:
        while self.used > self._room and self._longest > _SHORTEST:
            self._longest //= 2
            self.used = sum(_size(_cut(entry, self._longest)) for entry in self.entries)
        while self.used > self._room:
            middle = len(self.entries) // 2
            self.gap = middle if self.gap is None else self.gap - (self.gap > middle)
            self._drop(self.gap)

    def _drop(self, index: int) -> None:
        self.used -= _size(self.entries.pop(index))
        self.dropped += 1
        if (call_id := self._call_ids.pop(index)) is not None:
            del self._calls[call_id]


class Transcripts(dict[str, Transcript]):
    """One file's transcripts, by the keys that `Session.transcripts` names."""

    offset = 0  # Of the current record.
    at: int | None = None  # The current record's time, in epoch milliseconds. The narrator sets it.
    room = sys.maxsize

    def __missing__(self, key: str) -> Transcript:
        self[key] = Transcript(self.room)
        return self[key]


def text_of(content: object) -> str:
    """The text of a message or a tool's result, from a string or content blocks. An image becomes `[image]`."""
    match content:
        case None:
            return ""
        case list():
            return "\n".join(filter(None, map(text_of, content)))
        case {"text": str(text)}:
            return text
        case {"type": "content", "content": inner}:
            return text_of(inner)
        case {"type": str(kind), **fields}:
            where = fields.get("path") or fields.get("uri")
            return f"[{kind} {where}]" if where else f"[{kind}]"
    return excerpt(content).text


def tool_label(name: str, arguments: object) -> str:
    """A label for agents that give their calls no title: the tool and its main argument."""
    if isinstance(arguments, dict):
        for key in ("command", "cmd", "path", "file_path", "filePath", "pattern", "url", "description", "agent"):
            if isinstance(value := arguments.get(key), str):
                return f"{name} {value}"
    return name


def excerpt(value: object) -> Excerpt:
    """A tool's input or output for people to read: an object's strings, such as commands and code, are not quoted."""
    if isinstance(value, Excerpt):
        return value
    if isinstance(value, dict):
        fields = ((key, _as_text(item)) for key, item in value.items())
        return Excerpt("\n".join(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}" for key, text in fields))
    return Excerpt("" if value is None else _as_text(value))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value)).decode()


def _brief(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[:_LONGEST_LABEL] + "…"


def _cut(entry: Message | ToolCall, longest: int) -> Message | ToolCall:
    if isinstance(entry, ToolCall):
        entry.input, entry.output = _cut_value(entry.input, longest), _cut_value(entry.output, longest)
    elif (excess := len(entry.text) - longest * _MESSAGE_FACTOR) > 0:
        entry.text, entry.omitted = entry.text[:-excess], entry.omitted + excess
    return entry


def _cut_value(value: object, longest: int) -> object:
    whole = excerpt(value)
    excess = len(whole.text) - longest
    return Excerpt(whole.text[:longest], whole.omitted + excess) if excess > 0 else value


def _size(entry: Message | ToolCall) -> int:
    if isinstance(entry, Message):
        return _MARKUP + len(entry.text)
    return 2 * _MARKUP + len(entry.label) + len(excerpt(entry.input).text) + len(excerpt(entry.output).text)
