"""OpenHands' events as a transcript. A stored event has a file of its own, and so a transcript of its own."""

from typing import Any

from msgspec import Struct

from runcost_action.agents.shared.transcript import Transcripts, text_of, tool_label


class _Content(Struct):
    content: Any = None
    reasoning_content: str | None = None
    is_error: bool = False
    exit_code: int | None = None


class _Event(Struct):
    kind: str = ""
    source: str = ""
    llm_message: _Content | None = None
    thought: Any = None
    reasoning_content: str | None = None
    tool_name: str = ""
    tool_call_id: str = ""
    action: dict[str, Any] | None = None
    observation: _Content | None = None
    summary: str | None = None
    error: str | None = None
    detail: str | None = None


class EventNarrator:
    record = _Event

    def __init__(self, transcripts: Transcripts) -> None:
        self._transcript = transcripts[""]

    def add(self, event: _Event) -> None:
        transcript, name = self._transcript, event.tool_name
        if message := event.llm_message:
            transcript.say("reasoning", message.reasoning_content or "")
            transcript.say("prompt" if event.source == "user" else "text", text_of(message.content))
        elif event.kind == "ActionEvent":
            transcript.say("reasoning", event.reasoning_content or "")
            transcript.say("text", text_of(event.thought))
            # The result may be in another file, where it cannot update this call.
            label = tool_label(name, event.action)
            transcript.tool(event.tool_call_id, label=label, kind=name, input=event.action, state="complete")
        elif result := event.observation:
            has_failed = result.is_error or (result.exit_code or 0) > 0
            if transcript.entries:
                transcript.tool(
                    event.tool_call_id, state="failed" if has_failed else "complete", output=text_of(result.content)
                )
            else:
                transcript.say("error" if has_failed else "output", text_of(result.content))
        elif event.kind == "Condensation":
            transcript.say("compaction", event.summary or "")
        else:
            transcript.say("error", event.error or event.detail or "")
