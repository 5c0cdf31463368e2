"""Claude Code's messages as transcripts: one for each subagent, and one for each stretch that ends in a total."""

from typing import Any

from msgspec import Struct, field

from runcost_action.agents.claude.scan import SIDECHAIN
from runcost_action.agents.shared.transcript import Kind, Transcript, Transcripts, tool_label


class _Block(Struct):
    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class _Message(Struct):
    id: str | None = None
    model: str | None = None
    content: str | list[_Block] = ""


class _Record(Struct, rename="camel"):
    type: str = ""
    uuid: str | None = None
    message: _Message | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    parent_tool_use_id: str | None = field(default=None, name="parent_tool_use_id")
    is_error: bool | None = field(default=None, name="is_error")
    result: str | None = None
    errors: list[str] | None = None


class ClaudeNarrator:
    record = _Record

    def __init__(self, transcripts: Transcripts) -> None:
        self._transcripts = transcripts
        self._totals = 0
        self._seen: set[int] = set()
        self._callers: dict[str, Transcript] = {}

    def add(self, record: _Record) -> None:
        agent = (record.agent_id or SIDECHAIN) if record.is_sidechain else record.parent_tool_use_id
        transcript = self._transcripts[agent or str(self._totals)]
        if record.type in ("result", "cost-state"):
            self._totals += 1
            if not transcript.entries:  # `json` output has nothing but the answer.
                transcript.say("error" if record.is_error else "text", record.result or "")
            transcript.say("error", "\n".join(record.errors or ()))
        elif record.request_session_id not in (None, record.session_id):
            transcript.clear()  # The parent's transcript shows what a fork inherited.
        elif record.message and record.type in ("user", "assistant") and not record.is_meta:
            content = record.message.content
            for block in [_Block("text", content)] if isinstance(content, str) else content:
                self._add_block(transcript, record, record.message, block)

    def _add_block(self, transcript: Transcript, record: _Record, message: _Message, block: _Block) -> None:
        if block.type == "tool_use":
            self._callers[block.id] = transcript
            transcript.tool(block.id, label=tool_label(block.name, block.input), kind=block.name, input=block.input)
        elif block.type == "tool_result":
            if caller := self._callers.get(block.tool_use_id):
                output = _text_of(block.content)
                caller.tool(block.tool_use_id, state="failed" if block.is_error else "complete", output=output)
        else:
            text, owner = block.text or block.thinking, message.id or record.uuid
            mark = hash((owner, block.type, text))
            if not owner or mark not in self._seen:
                self._seen.add(mark)
                transcript.say(_kind_of(record, message, block), text)


def _kind_of(record: _Record, message: _Message, block: _Block) -> Kind:
    if record.type == "user":
        return "output" if record.is_compact_summary else "prompt"
    if block.type == "thinking":
        return "reasoning"
    return "error" if message.model == "<synthetic>" else "text"


def _text_of(content: object) -> object:
    if not isinstance(content, list):
        return content
    blocks = (block for block in content if isinstance(block, dict))
    return "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in blocks)
