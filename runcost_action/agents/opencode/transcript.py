"""opencode's message parts as transcripts, one for each session."""

from typing import Any

from msgspec import Struct, field

from runcost_action.agents.shared.transcript import Kind, ToolState, Transcript, Transcripts, tool_label

_STATES: dict[str, ToolState] = {"completed": "complete", "error": "failed"}


class _ToolState(Struct):
    status: str = ""
    input: Any = None
    output: Any = None
    error: Any = None


class _Part(Struct):
    type: str = ""
    id: str = ""
    text: str = ""
    synthetic: bool = False
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: _ToolState | None = None


class _ErrorData(Struct):
    message: str = ""


class _Error(Struct):
    name: str = ""
    data: _ErrorData = field(default_factory=_ErrorData)


class _Time(Struct):
    created: int = 0


class _Info(Struct):
    id: str = ""
    role: str = ""
    time: _Time = field(default_factory=_Time)
    error: _Error | None = None


class _Message(Struct):
    info: _Info
    parts: list[_Part] = []


class _Export(Struct):
    info: _Info
    messages: list[_Message]


class _Event(Struct):
    session_id: str = field(name="sessionID")
    part: _Part | None = None
    error: _Error | None = None


class _Narrator:
    def __init__(self, transcripts: Transcripts) -> None:
        self._transcripts = transcripts
        self._said: set[str] = set()

    def _tell(self, transcript: Transcript, parts: list[_Part], kind: Kind, error: _Error | None) -> None:
        for part in parts:
            if state := part.state:
                transcript.tool(
                    part.call_id,
                    label=tool_label(part.tool, state.input),
                    kind=part.tool,
                    state=_STATES.get(state.status),
                    input=state.input,
                    output=state.error or state.output,
                )
            elif part.text and not part.synthetic and not (part.id and part.id in self._said):
                self._said.add(part.id)
                transcript.say("reasoning" if part.type == "reasoning" else kind, part.text)
        if error:
            transcript.say("error", error.data.message or error.name)


class EventNarrator(_Narrator):
    record = _Event

    def add(self, event: _Event) -> None:
        self._tell(self._transcripts[event.session_id], [event.part] if event.part else [], "text", event.error)


class ExportNarrator(_Narrator):
    record = _Export

    def add(self, export: _Export) -> None:
        for message in export.messages:
            info = message.info
            if not 0 < info.time.created < export.info.time.created:  # Otherwise a fork inherited it.
                kind: Kind = "prompt" if info.role == "user" else "text"
                self._tell(self._transcripts[export.info.id], message.parts, kind, info.error)
