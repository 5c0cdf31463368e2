"""Gemini CLI's outputs and chat files, boiled down to runs and messages."""

from collections.abc import Iterator

from msgspec import Struct, field

from runcost_action.agents.shared.counts import ONE_RESPONSE, Count, Counts
from runcost_action.agents.shared.session import Usage, epoch_ms
from runcost_action.files.records import Records
from runcost_action.report import Outcome


def _check_cached(cached: int, prompt: int) -> None:
    if cached > prompt:
        raise ValueError("More tokens are cached than were input")


class _JsonTokens(Struct, gc=False):
    prompt: Count
    candidates: Count
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0  # What built-in tools fed to the model, on top of the prompt.

    def __post_init__(self) -> None:
        _check_cached(self.cached, self.prompt)

    def counts(self) -> Counts:
        fresh = self.prompt - self.cached + self.tool
        return Counts(fresh, self.cached, 0, self.candidates + self.thoughts, None, self.thoughts)


class _Role(Struct, gc=False):
    tokens: _JsonTokens


class _Api(Struct, rename="camel", gc=False):
    total_latency_ms: float = 0


class _JsonModel(Struct, gc=False):
    tokens: _JsonTokens
    api: _Api = field(default_factory=_Api)
    roles: dict[str, _Role] = {}


class _Tools(Struct, rename="camel", gc=False):
    total_calls: Count | None = None


class _JsonStats(Struct, gc=False):
    models: dict[str, _JsonModel]
    tools: _Tools = field(default_factory=_Tools)


class JsonOutput(Struct, gc=False):
    session_id: str | None = None
    response: str | None = None
    stats: _JsonStats | None = None
    error: Struct | None = None


class _StreamTokens(Struct, gc=False):
    total_tokens: Count
    input_tokens: Count
    output_tokens: Count
    cached: Count = 0

    def __post_init__(self) -> None:
        _check_cached(self.cached, self.input_tokens)

    def counts(self) -> Counts:
        output = max(self.total_tokens - self.input_tokens, self.output_tokens)  # Only the total has the thoughts.
        return Counts(self.input_tokens - self.cached, self.cached, 0, output)


class _StreamStats(_StreamTokens, gc=False):
    models: dict[str, _StreamTokens] = {}
    tool_calls: Count | None = None


class StreamEvent(Struct, gc=False):
    type: str
    timestamp: str | None = None
    session_id: str | None = None
    model: str | None = None
    status: str | None = None
    stats: _StreamStats | None = None


class _ChatTokens(Struct, gc=False):
    input: Count
    output: Count
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0

    def __post_init__(self) -> None:
        _check_cached(self.cached, self.input)

    def counts(self) -> Counts:
        return _JsonTokens(self.input, self.output, self.cached, self.thoughts, self.tool).counts()


class _Part(Struct, rename="camel", gc=False):
    function_response: Struct | None = None


class _Call(Struct, rename="camel", gc=False):
    agent_id: str | None = None


class ChatLine(Struct, rename="camel", gc=False):
    id: str | None = None
    type: str | None = None
    timestamp: str | None = None
    model: str | None = None
    content: str | list[_Part | str] | _Part | None = None
    tokens: _ChatTokens | None = None
    tool_calls: list[_Call] = []
    messages: "list[ChatLine]" = []  # Older versions wrote the whole chat as one document.


class Run(Struct, tag=True, array_like=True, gc=False):
    """One process. Its statistics start at zero, even when it resumes a session, and include its subagents."""

    opens: bool = False  # False for a part of a stream that continues the part before it.
    session: str | None = None
    model: str | None = None
    started: int | None = None
    ended: int | None = None
    outcome: Outcome | None = None
    stats: dict[str, Counts] | None = None  # By model. The name is empty where an old stream gives only the sum.
    main_tokens: int | None = None  # The part of the statistics that the main chat file should show.
    latency: float = 0  # Tells apart runs with equal counts and no times.
    tool_calls: int | None = None


class Chat(Struct, tag=True, array_like=True, gc=False):
    session: str
    subagent: bool
    started: int | None


class Message(Struct, tag=True, array_like=True, gc=False):
    id: str
    is_prompt: bool = False
    usage: Usage | None = None
    tool_calls: int = 0
    subagents: list[str] = []


def scan_json(records: Records[JsonOutput]) -> Iterator[Run]:
    for output in records:
        if output.stats is None and output.error is None:
            if output.response is not None:
                records.damaged("a response has no statistics")
            continue
        run = Run(True, output.session_id, outcome="completed" if output.error is None else "failed")
        if output.stats:
            models = output.stats.models
            run.stats = {name: model.tokens.counts() for name, model in models.items()}
            main = [model.roles["main"].tokens.counts().tokens for model in models.values() if "main" in model.roles]
            run.main_tokens = sum(main) if main else None
            run.latency = sum(model.api.total_latency_ms for model in models.values())
            run.tool_calls = output.stats.tools.total_calls
        yield run


def scan_stream(records: Records[StreamEvent]) -> Iterator[Run]:
    run = Run()
    for event in records:
        if event.type == "init":
            yield run
            run = Run(True, event.session_id, event.model, epoch_ms(event.timestamp))
        elif event.type == "result":
            run.outcome = "failed" if event.status == "error" else "completed"
            if stats := event.stats:
                run.stats = {name: tokens.counts() for name, tokens in (stats.models or {"": stats}).items()}
                run.tool_calls = stats.tool_calls
            elif run.outcome == "completed":
                records.damaged("a result has no statistics")
        run.ended = epoch_ms(event.timestamp) or run.ended
    yield run


def scan_chat(records: Records[ChatLine]) -> Iterator[Chat | Message]:
    if records.offset == 0:
        opening = records.opening
        yield Chat(
            str(opening.get("sessionId") or ""), opening.get("kind") == "subagent", epoch_ms(opening.get("startTime"))
        )
    messages: dict[str, Message] = {}  # A message is written again whenever it changes.
    for record in records:
        for line in record.messages or (record,):
            if line.type == "gemini":
                if not line.id:
                    records.damaged("a response has no id")
                message = _response(line, line.id or f"at {line.timestamp}", records.offset)
                messages[message.id] = rewritten(messages.get(message.id), message)
            elif line.type == "user" and line.id and not _answers_tool(line):
                messages[line.id] = Message(line.id, is_prompt=True)
    yield from messages.values()


def rewritten(old: Message | None, new: Message) -> Message:
    return new if old is None or new.usage else Message(new.id, new.is_prompt, old.usage, new.tool_calls, new.subagents)


def _response(line: ChatLine, key: str, offset: int) -> Message:
    message = Message(key, False, None, len(line.tool_calls), [c.agent_id for c in line.tool_calls if c.agent_id])
    if line.tokens:
        at = epoch_ms(line.timestamp)
        message.usage = line.tokens.counts().usage(
            f"{key} {at}", line.model, offset=offset, at=at, pricing=ONE_RESPONSE
        )
    return message


def _answers_tool(line: ChatLine) -> bool:
    parts = line.content if isinstance(line.content, list) else [line.content]
    return any(isinstance(part, _Part) and part.function_response is not None for part in parts)
