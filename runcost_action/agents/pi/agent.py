"""Pi's session files of every version, and the transcripts that its subagent extension writes beside them."""

from bisect import bisect_left
from collections.abc import Iterator

from msgspec.structs import replace

from runcost_action.agents.pi import records
from runcost_action.agents.pi.records import AS_BEFORE, Batch
from runcost_action.agents.pi.transcript import PiNarrator
from runcost_action.agents.shared.contract import Agent, Format, Log
from runcost_action.agents.shared.session import Caveat, Session, gap
from runcost_action.files.records import Medium
from runcost_action.report import Context, Outcome

NAME = "Pi"
_OUTCOMES: dict[str | None, Outcome] = {
    "stop": "completed",
    "length": "completed",
    "error": "failed",
    "aborted": "cancelled",
}

TRANSCRIPT_ONLY = Caveat(
    "pi-transcript-only",
    "A subagent was counted from its transcript, because its session file is missing. Transcripts omit compactions.",
)
SUBAGENT_MISSING = gap(
    "pi-subagent-missing", "A Pi session ran subagents whose logs are missing. Upload the whole session folder."
)


def _assemble(logs: list[Log[Batch]]) -> Iterator[Session]:
    logs = sorted(logs, key=lambda log: log.order(log.facts[0].started))
    summary_models: dict[str, str | None] = {}
    joined = [(log, _join(log.facts, summary_models)) for log in logs]
    held = _answers_held(joined) if any(batch.echoes for _, batch in joined) else set()
    names = sorted((log.file.source, log.file.name) for log in logs) if any(b.rolls_up for _, b in joined) else []
    for log, batch in joined:
        echoes = batch.echoes and [echo for echo in batch.echoes if (echo.at, echo.figures) not in held]
        if not (batch.own or batch.inherited or echoes):
            continue
        from_transcript = bool(echoes) and batch.id is None
        caveats = (TRANSCRIPT_ONLY,) if from_transcript else ()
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
            duration_ms=max(batch.ended - batch.started, 0) if batch.ended and batch.started else None,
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
        whole.context = whole.context if batch.context == AS_BEFORE else batch.context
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
            recognises=records.recognises,
            record=records.Entry,
            medium=Medium.SESSION_FILE,
            may_hold_usage=records.may_hold_usage,
            salvage=records.salvage,
            scan=records.scan,
            narrator=PiNarrator,
        ),
    ),
    fact=Batch,
    assemble=_assemble,
)
