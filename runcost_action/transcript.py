"""What was said and done in a session. Only the run-detail page reads it; it never reaches a report."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

Kind = Literal["prompt", "text", "reasoning", "output", "error"]
ToolState = Literal["running", "complete", "failed", "interrupted"]


class Message(Struct):
    kind: Kind
    text: str


class ToolCall(Struct):
    label: str = "Tool call"
    kind: str | None = None
    state: ToolState = "running"
    input: object = None
    output: object = None


class Transcript:
    """One session's entries in order, put together from pieces and updates."""

    def __init__(self) -> None:
        self.entries: list[Message | ToolCall] = []
        self._calls: dict[str, ToolCall] = {}

    def say(self, kind: Kind, text: str, *, continued: bool = False) -> None:
        """Add a message. A `continued` piece joins the last entry if that is a message of the same kind."""
        last = self.entries[-1] if self.entries else None
        if continued and isinstance(last, Message) and last.kind == kind:
            last.text += text
        elif text:
            self.entries.append(Message(kind, text))

    def tool(
        self,
        call_id: str,
        *,
        label: str | None = None,
        kind: str | None = None,
        state: ToolState | None = None,
        input: object = None,
        output: object = None,
    ) -> None:
        """Add a tool call, or update the one with this id. What is left out stays as it was."""
        call = self._calls.get(call_id)
        if call is None:
            call = self._calls[call_id] = ToolCall()
            self.entries.append(call)
        call.label = label or call.label
        call.kind = kind or call.kind
        call.state = state or call.state
        call.input = call.input if input is None else input
        call.output = call.output if output is None else output


# One file's transcripts, by the keys that `Session.transcripts` names.
Transcripts = defaultdict[str, Transcript]


def tool_label(name: str, arguments: object) -> str:
    """A label for agents that give their calls no title: the tool and its main argument."""
    if isinstance(arguments, dict):
        for key in ("command", "cmd", "path", "file_path", "filePath", "pattern", "url", "description", "agent"):
            if isinstance(value := arguments.get(key), str):
                return f"{name} {value}"
    return name
