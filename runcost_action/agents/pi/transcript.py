"""Pi's messages as a transcript."""

from typing import Any

from msgspec import Struct

from runcost_action.agents.shared.session import epoch_ms
from runcost_action.agents.shared.transcript import ToolState, Transcripts, tool_label


class _Block(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    arguments: Any = None


class _Message(Struct, rename="camel"):
    role: str
    content: str | list[_Block] = ""
    tool_call_id: str = ""
    is_error: bool = False
    error_message: str = ""


class _Entry(Struct, rename="camel"):
    type: str | None = None
    timestamp: str | None = None
    parent_session: str | None = None
    message: _Message | None = None
    summary: str = ""


class PiNarrator:
    record = _Entry

    def __init__(self, transcripts: Transcripts) -> None:
        self._transcript = transcripts[""]
        self._forked_at: int | None = None

    def add(self, entry: _Entry) -> None:
        if entry.type == "session" and entry.parent_session:
            self._forked_at = epoch_ms(entry.timestamp)
        if self._forked_at and (epoch_ms(entry.timestamp) or self._forked_at) < self._forked_at:
            return  # The parent's transcript shows what a fork inherited.
        self._transcript.say("output", entry.summary)
        if entry.message and entry.type in ("message", "message_end", None):
            self._add_message(entry.message)

    def _add_message(self, message: _Message) -> None:
        transcript = self._transcript
        blocks = [_Block("text", message.content)] if isinstance(message.content, str) else message.content
        if message.role == "user":
            transcript.say("prompt", _text_of(blocks))
        elif message.role == "toolResult":
            state: ToolState = "failed" if message.is_error else "complete"
            transcript.tool(message.tool_call_id, state=state, output=_text_of(blocks))
        elif message.role == "assistant":
            for block in blocks:
                transcript.say("reasoning", block.thinking)
                transcript.say("text", block.text)
                if block.type == "toolCall":
                    label = tool_label(block.name, block.arguments)
                    transcript.tool(block.id, label=label, kind=block.name, input=block.arguments)
            transcript.say("error", message.error_message)


def _text_of(blocks: list[_Block]) -> str:
    return "\n".join(block.text if block.type == "text" else f"[{block.type}]" for block in blocks)
