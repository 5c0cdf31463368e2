"""Pi: session files of every version, and the transcripts that its subagent extension writes beside them."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from runcost_action.agents.base import Agent, Format, Log
from runcost_action.agents.pi_transcript import PiNarrator
from runcost_action.model import Context, Outcome
from runcost_action.sessions import Caveat, Session, Usage, epoch_ms, gap
from runcost_action.sources.lines import Probe
from runcost_action.sources.records import Medium, Records

NAME = "Pi"
_SUMMARIES = ("compaction", "branch_summary")
_ROLL_UP_TOOLS = ("subagent", "bg_wait", "subagent_wait")
_OUTCOMES: dict[str | None, Outcome] = {
    "stop": "completed",
    "length": "completed",
    "error": "failed",
    "aborted": "cancelled",
}
_SUBAGENT_NAME = re.compile(r"subagent-(\w{1,40}(?:-\w{1,40}){0,4}?)-[0-9a-f]{8}(?:-[-0-9a-f]+)?")
_AS_BEFORE = -1  # A context that is whatever the lines before these left.

TRANSCRIPT_ONLY = Caveat(
    "pi-transcript-only",
    "A subagent was counted from its transcript, because its session file is missing. Transcripts omit compactions.",
)
SUBAGENT_MISSING = gap(
    "pi-subagent-missing", "A Pi session ran subagents whose logs are missing. Upload the whole session folder."
)


class _Price(Struct, gc=False):
    total: float | None = None


class _Counts(Struct, rename="camel", gc=False):
    # A float is allowed through so that the counts beside a bad one can still be used.
    input: int | float | None = None
    output: int | float | None = None
    cache_read: int | float | None = None
    cache_write: int | float | None = None
    total_tokens: int | float | None = None
    reasoning: Annotated[int, Meta(ge=0)] | None = None
    cost: _Price | float | None = None


class _Message(Struct, rename="camel", gc=False):
    role: str
    model: str | None = None
    usage: _Counts | None = None
    stop_reason: str | None = None
    tool_name: str | None = None
    timestamp: int | str | None = None


class _Entry(Struct, rename="camel", gc=False):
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
    context: int | None = _AS_BEFORE
    stop_reason: str | None = None
    ended: str | None = None
    tool_calls: int = 0
    subagent: str | None = None
    rolls_up: bool = False
    readings: list[int] = []


def _recognises(record: Probe) -> bool:
    if "recordType" in record:
        return "runId" in record and "sourceEventType" in record
    kind = record.get("type")
    if kind == "session":
        return "cwd" in record or "timestamp" in record or "version" in record
    if kind == "message":
        return isinstance(message := record.get("message"), dict) and "role" in message
    return kind in _SUMMARIES and "usage" in record


def _may_hold_usage(record: Probe) -> bool:
    message = record.get("message")
    if record.get("type") == "message" or "recordType" in record:
        return not isinstance(message, dict) or message.get("role") in ("assistant", None) or "usage" in message
    return record.get("type") in (*_SUMMARIES, "usage", "message_end")


def _scan(records: Records[_Entry]) -> Iterator[Batch]:
    header = records.opening if records.opening.get("type") == "session" else None
    batch = Batch()
    if header:
        batch.id, batch.started = str(header.get("id")), epoch_ms(header.get("timestamp"))
    forked_at = batch.started if header and header.get("parentSession") else None
    reader = _Reader(records, batch, version_1=header is not None and "version" not in header)
    context: int | None = _AS_BEFORE
    context_after: dict[str | None, int | None] = {}  # Entries form a tree, and a branch starts from its parent's.
    for entry in records:
        inherited = forked_at is not None and (epoch_ms(entry.timestamp) or forked_at) < forked_at
        if context_after and entry.parent_id:
            context = context_after.get(entry.parent_id)
        message = entry.message
        if message is None or entry.type != "message":
            reader.add_other(entry, inherited)
            if entry.type == "compaction":
                context = None
        elif message.role == "assistant":
            measured = reader.add_answer(entry, message, inherited)
            context = measured or context
            if measured and not inherited:
                batch.readings.append(measured)
        elif message.role == "toolResult":
            batch.tool_calls += not inherited
            if message.usage is not None:
                reader.add_tool_usage(entry, message, inherited)
        context_after[entry.id] = context
        batch.ended = entry.timestamp
    batch.context = context
    yield batch


class _Reader:
    """Finds the spending in each kind of entry."""

    def __init__(self, records: Records[_Entry], batch: Batch, *, version_1: bool) -> None:
        self._records, self._batch, self._version_1 = records, batch, version_1
        self._written_model: str | None = None

    def add_answer(self, entry: _Entry, message: _Message, inherited: bool) -> int | None:
        """Returns the context that the answer measured."""
        batch, counts = self._batch, message.usage
        if message.model != self._written_model:  # Otherwise share one string among all the answers.
            self._written_model, batch.model = message.model, _trimmed(message.model)
        usage = self._usage(entry, counts, batch.model, message.timestamp, inherited)
        if not inherited:
            batch.stop_reason = message.stop_reason
        if usage is None or counts is None or message.stop_reason in ("error", "aborted"):
            return None
        return _count(counts.total_tokens) or usage.input + usage.cache_read + usage.cache_write + usage.output

    def add_tool_usage(self, entry: _Entry, message: _Message, inherited: bool) -> None:
        if message.tool_name in _ROLL_UP_TOOLS:
            self._batch.rolls_up |= not inherited
        else:
            self._usage(entry, message.usage, None, None, inherited)

    def add_other(self, entry: _Entry, inherited: bool) -> None:
        batch, message = self._batch, entry.message
        if entry.type in _SUMMARIES and entry.usage is not None:
            if usage := self._usage(entry, entry.usage, None, None, inherited):
                batch.summaries[usage.key] = batch.model
        elif entry.type == "usage" and entry.kind == "subagent":
            batch.rolls_up |= not inherited
        elif entry.type == "usage":
            self._usage(entry, entry.usage, _trimmed(entry.model), None, inherited)
        elif entry.type == "model_change":
            self._written_model, batch.model = entry.model_id, _trimmed(entry.model_id)
        elif entry.type == "session_info" and (name := _SUBAGENT_NAME.fullmatch(entry.name or "")):
            batch.subagent = name[1]
        elif entry.type == "message":
            self._records.damaged("a message entry has no message")
        elif entry.type in (None, "message_end") and message and message.role == "assistant":
            echo = self._read(f"echo {message.timestamp}", message.usage, _trimmed(message.model), message.timestamp)
            if echo:
                batch.echoes.append(replace(echo, key=f"{echo.key} {echo.figures}"))
                batch.stop_reason = message.stop_reason

    def _usage(
        self, entry: _Entry, counts: _Counts | None, model: str | None, at: int | str | None, inherited: bool
    ) -> Usage | None:
        usage = self._read(entry.id or "", counts, model, at, entry.timestamp)
        if usage and not usage.key:
            if not (self._version_1 or inherited):  # Forking a version 1 session copies entries that have no id.
                self._records.damaged("an entry with usage has no id")
            usage = replace(usage, key=f"{entry.timestamp} {at} {usage.figures}")
        if usage:
            (self._batch.inherited if inherited else self._batch.own).append(usage)
        return usage

    def _read(
        self, key: str, counts: _Counts | None, model: str | None, at: int | str | None, stamp: str | None = None
    ) -> Usage | None:
        if counts is None:
            self._records.damaged("its usage is missing")
            return None
        fresh, read, written, output = counts.input, counts.cache_read, counts.cache_write, counts.output
        cost = counts.cost.total if type(counts.cost) is _Price else None
        if not (
            type(fresh) is type(read) is type(written) is type(output) is int and fresh | read | written | output >= 0
        ):
            values = fresh, read, written, output
            fresh, read, written, output = map(_count, values)
            if values != (fresh, read, written, output):
                self._records.damaged("a token count is missing, null, negative or not whole")
        if cost is None or cost < 0:
            self._records.damaged("the cost is missing, null or negative")
            cost = 0.0
        offset, requested = self._records.offset, at if type(at) is int else None
        return Usage(key, model, fresh, read, written, output, cost, offset, requested, stamp, counts.reasoning)


def _count(value: float | None) -> int:
    return int(value) if value and value > 0 else 0


def _trimmed(model: str | None) -> str | None:
    return (model or "").strip() or None


def _assemble(logs: list[Log[Batch]]) -> Iterator[Session]:
    logs = sorted(logs, key=lambda log: log.order(log.facts[0].started))
    summary_models: dict[str, str | None] = {}
    joined = [(log, _join(log.facts, summary_models)) for log in logs]
    held = _answers_held(joined) if any(batch.echoes for _, batch in joined) else set()
    names = sorted((log.file.source, log.file.name) for log in logs) if any(b.rolls_up for _, b in joined) else []
    for log, batch in joined:
        echoes = [echo for echo in batch.echoes if (echo.at, echo.figures) not in held]
        if not (batch.own or batch.inherited or echoes):
            continue
        from_transcript = bool(echoes) and batch.id is None
        caveats = (TRANSCRIPT_ONLY,) if from_transcript else ()
        ended = epoch_ms(batch.ended)
        yield Session(
            file=log.file,
            stage=log.stage,
            agent=NAME,
            usage=batch.own + echoes if echoes else batch.own,
            inherited=batch.inherited,
            id=batch.id,
            name=batch.subagent and f"Subagent {batch.subagent}",
            subagent=from_transcript or batch.subagent is not None,
            model=batch.model,
            outcome=_OUTCOMES.get(batch.stop_reason),
            context=Context(batch.context) if batch.context and batch.context > 0 else None,
            readings=batch.readings,
            started=batch.started,
            duration_ms=max(ended - batch.started, 0) if ended and batch.started else None,
            tool_calls=None if echoes else batch.tool_calls,
            caveats=(*caveats, SUBAGENT_MISSING) if batch.rolls_up and _is_alone(log, names) else caveats,
            transcripts=((log.file, ""),),
        )


def _join(batches: list[Batch], summary_models: dict[str, str | None]) -> Batch:
    """A file's batches as one. Every copy of a summary gets the model that its earliest file gave it."""
    if len(batches) == 1 and not batches[0].summaries:
        return batches[0]
    whole = Batch(batches[0].id, batches[0].started)
    for batch in batches:
        models = {key: summary_models.setdefault(key, model or whole.model) for key, model in batch.summaries.items()}
        for target, usages in ((whole.own, batch.own), (whole.inherited, batch.inherited)):
            target += [replace(u, model=models[u.key]) if u.key in models else u for u in usages] if models else usages
        whole.echoes += batch.echoes
        whole.readings += batch.readings
        whole.model = batch.model or whole.model
        whole.context = whole.context if batch.context == _AS_BEFORE else batch.context
        whole.stop_reason = batch.stop_reason or whole.stop_reason
        whole.ended = batch.ended or whole.ended
        whole.tool_calls += batch.tool_calls
        whole.subagent = batch.subagent or whole.subagent
        whole.rolls_up |= batch.rolls_up
    return whole


def _answers_held(joined: list[tuple[Log[Batch], Batch]]) -> set[object]:
    times = {echo.at for _, batch in joined for echo in batch.echoes}
    usages = (usage for _, batch in joined for group in (batch.own, batch.inherited) for usage in group)
    return {(usage.at, usage.figures) for usage in usages if usage.at in times}


def _is_alone(log: Log[Batch], names: list[tuple[int, str]]) -> bool:
    """Whether no other Pi log lies in or below this one's folder, where its subagents would write."""
    folder = log.file.name[: log.file.name.rfind("/") + 1]
    first = bisect_left(names, (log.file.source, folder))
    return not any(name.startswith(folder) for _, name in names[first + 1 : first + 2])


AGENT = Agent(
    formats=(
        Format(
            name="a Pi session",
            recognises=_recognises,
            record=_Entry,
            medium=Medium.SESSION_FILE,
            may_hold_usage=_may_hold_usage,
            scan=_scan,
            narrator=PiNarrator,
        ),
    ),
    fact=Batch,
    assemble=_assemble,
)
