"""Droid's session files as a transcript for each session, and its output as one for each process."""

from typing import Any

from msgspec import Struct

from runcost_action.agents.shared.session import epoch_ms
from runcost_action.agents.shared.transcript import Transcripts, text_of, tool_label


class _Event(Struct, rename="camel"):
    type: str = ""
    subtype: str | None = None
    timestamp: int | None = None
    role: str = ""
    id: str = ""
    text: str = ""
    message: str = ""
    result: str = ""
    tool_name: str = ""
    parameters: Any = None
    value: Any = None
    error: Any = None
    is_error: bool = False


class OutputNarrator:
    record = _Event

    def __init__(self, transcripts: Transcripts) -> None:
        self._transcripts, self._process, self._is_open = transcripts, -1, False

    def add(self, event: _Event) -> None:
        if not self._is_open or event.subtype == "init":
            self._process += 1
        self._is_open = event.type not in ("completion", "result")
        self._transcripts.at = event.timestamp
        transcript = self._transcripts[str(self._process)]
        match event.type:
            case "message":
                transcript.say("prompt" if event.role == "user" else "text", event.text)
            case "reasoning":
                transcript.say("reasoning", event.text)
            case "result":
                transcript.say("text", event.result)
            case "error":
                transcript.say("error", event.message)
            case "tool_call":
                label = tool_label(event.tool_name, event.parameters)
                transcript.tool(event.id, label=label, kind=event.tool_name, input=event.parameters)
            case "tool_result":
                output = text_of(event.error or event.value)
                transcript.tool(event.id, state="failed" if event.is_error else "complete", output=output)


class _Block(Struct):
    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool = False


class _Message(Struct):
    role: str = ""
    content: list[_Block] = []
    visibility: str | None = None


class _Line(Struct, rename="camel"):
    type: str = ""
    id: str = ""
    timestamp: str | None = None
    forked_at_message_id: str | None = None
    message: _Message | None = None


class SessionNarrator:
    record = _Line

    def __init__(self, transcripts: Transcripts) -> None:
        self._transcripts, self._start = transcripts, _Line()

    def add(self, line: _Line) -> None:
        if line.type == "session_start":
            self._start = line
        self._transcripts.at = epoch_ms(line.timestamp)
        transcript, message = self._transcripts[self._start.id], line.message
        if line.type == "compaction_state":
            transcript.say("compaction", "")
        if message is None or message.visibility == "llm_only":
            return
        for block in message.content:
            if block.type == "tool_use":
                transcript.tool(block.id, label=tool_label(block.name, block.input), kind=block.name, input=block.input)
            elif block.type == "tool_result":
                output = text_of(block.content)
                transcript.tool(block.tool_use_id, state="failed" if block.is_error else "complete", output=output)
            elif block.type == "thinking":
                transcript.say("reasoning", block.thinking)
            else:
                transcript.say("prompt" if message.role == "user" else "text", block.text)
        if line.id == self._start.forked_at_message_id:
            transcript.clear()  # The parent's transcript shows what a fork inherited.
