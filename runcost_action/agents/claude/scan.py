"""From Claude Code's records to parts: the pass over the bytes."""

import re
from math import fsum
from typing import Any

from msgspec.structs import replace

from runcost_action.agents.claude.facts import (
    ADVICE,
    CALLED_TOOLS,
    ENDED_TURN,
    STARTED,
    TURN,
    ByModel,
    Init,
    Part,
    Response,
    Total,
)
from runcost_action.agents.claude.records import ApiUsage, Entry, Event, Message, ModelUsage
from runcost_action.agents.shared.counts import Counts
from runcost_action.agents.shared.session import epoch_ms
from runcost_action.files.records import Records
from runcost_action.report import Outcome

SIDECHAIN = "sidechain"  # Stands for the subagent's id in transcripts that have none.

_CARRIES_OVER_SINCE = (2, 1, 277)
_ROUNDING_USD = 1e-6
_PROGRESS = {None: STARTED, "tool_use": CALLED_TOOLS, "pause_turn": CALLED_TOOLS}


class _Parts:
    """Collects a run of records, with one entry for all the lines of a response."""

    def __init__(self, records: Records[Any]) -> None:
        self._records = records
        self._done: list[Part] = []
        self._responses: dict[str, Response] = {}
        self._latest: Message | None = None
        self.part = Part()
        self.first_time: str | None = None
        self.last_time: str | None = None

    def close(self, total: Total | None = None) -> None:
        part = self.part
        part.responses, part.total = list(self._responses.values()), total
        part.started, part.ended = epoch_ms(self.first_time), epoch_ms(self.last_time)
        self._done.append(part)
        self.part, self._responses = Part(part.session), {}
        self._latest = self.first_time = self.last_time = None

    def enter(self, session: str) -> None:
        if self.part.session:
            self.close()
        self.part.session = session

    def name(self, agent: str, kind: str | None) -> None:
        self.part.agents[agent] = kind or self.part.agents.get(agent, "")

    def finish(self) -> list[Part]:
        self.close()
        return self._done

    def add(
        self, message: Message | None, time: str | None, agent: str | None, origin: str | None, cost: float | None
    ) -> None:
        if message is None or not message.id:
            return self._records.damaged("an assistant record has no message id")
        if message.model == "<synthetic>":
            return None
        key, usage, content, latest = message.id, message.usage, message.content, self._latest
        tools = tuple([b.id for b in content if b.type == "tool_use" and b.id]) if type(content) is list else ()
        if latest and key == latest.id and usage == latest.usage and message.stop_reason == latest.stop_reason:
            known = self._responses[key]
            if tools:
                self._responses[key] = replace(known, tools=tuple(dict.fromkeys(known.tools + tools)))
        elif usage is None or usage.input_tokens is None or usage.output_tokens is None:
            self._records.damaged("a token count is missing or null")
        else:
            self._latest = message
            progress = _PROGRESS.get(message.stop_reason, ENDED_TURN)
            self.keep(key, message.model, usage, epoch_ms(time), progress, tools, agent, origin, cost)
        return None

    def keep(
        self,
        key: str,
        model: str | None,
        usage: ApiUsage,
        at: int | None,
        progress: int,
        tools: tuple[str, ...] = (),
        agent: str | None = None,
        origin: str | None = None,
        cost: float | None = None,
    ) -> None:
        details, writes = usage.output_tokens_details, usage.cache_creation
        response = Response(
            usage.input_tokens or 0,
            usage.cache_read_input_tokens or 0,
            usage.cache_creation_input_tokens or 0,
            usage.output_tokens or 0,
            cost,
            details.thinking_tokens if details else None,
            key,
            _model(model) or None,
            at,
            progress,
            tools,
            agent,
            origin,
            (writes and writes.ephemeral_1h_input_tokens) or 0,
            usage.speed == "fast",
            ADVICE if usage.type == "advisor_message" else TURN,
        )
        known = self._responses.get(key)
        self._responses[key] = response if known is None else known.merged(response)
        for index, step in enumerate(usage.iterations or ()):
            if step.type == "advisor_message":
                self.keep(f"{key} advisor {index}", step.model, step, at, ENDED_TURN, (), agent, origin)


def scan_transcript(records: Records[Entry]) -> list[Part]:
    parts = _Parts(records)
    for entry in records:
        if entry.session_id != parts.part.session and entry.session_id:
            parts.enter(entry.session_id)
        if time := entry.timestamp:
            parts.last_time = time
            parts.first_time = parts.first_time or time
        kind = entry.type
        if kind == "assistant":
            agent = (entry.agent_id or SIDECHAIN) if entry.is_sidechain else None
            origin = entry.request_session_id if entry.request_session_id != entry.session_id else None
            parts.add(entry.message, time, agent, origin, entry.cost)
            if origin:
                parts.part.origin, parts.first_time = origin, None
            if agent:
                parts.name(agent, entry.attribution_agent)
        elif kind == "user":
            if entry.tool_use_result and type(spawned := getattr(entry.tool_use_result, "agent_id", None)) is str:
                parts.part.spawned.append(spawned)
        elif kind == "cost-state":
            models = _priced(records, _by_model(entry.model_usage or {}), entry.total_cost)
            if models is not None:
                parts.close(Total(models, entry.has_unknown_model_cost, entry.start_time))
        elif entry.subtype == "compact_boundary":
            parts.part.compacted = True
    return parts.finish()


def scan_output(records: Records[Event]) -> list[Part]:
    parts = _Parts(records)
    for event in records:
        if event.session_id != parts.part.session and event.session_id:
            parts.enter(event.session_id)
        if time := event.timestamp:
            parts.last_time = time
            parts.first_time = parts.first_time or time
        agent, piece = event.parent_tool_use_id, event.event
        if event.type == "assistant":
            parts.add(event.message, time, agent, None, None)
            if agent:
                parts.name(agent, event.subagent_type)
        elif piece and piece.type == "message_start":
            parts.add(piece.message, time, agent, None, None)
        elif piece and piece.type == "message_delta" and piece.usage and event.api_message_id:
            progress = _PROGRESS.get(piece.delta.stop_reason if piece.delta else None, ENDED_TURN)
            parts.keep(event.api_message_id, None, piece.usage, None, progress, (), agent)
        elif event.type == "result" and (total := _result(records, event)):
            parts.close(total)
        elif event.subtype == "init":
            parts.close()
            parts.part.init = Init(_model(event.model) or None, _carries_over(event.claude_code_version))
    return parts.finish()


def _result(records: Records[Event], event: Event) -> Total | None:
    by_model, usage, added = event.model_usage or {}, event.usage, event.model_usage_since_last_result
    main_loop = None
    if usage and usage.input_tokens is not None and usage.output_tokens is not None:
        cached = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        main_loop = Counts(usage.input_tokens, *cached, usage.output_tokens)
    elif usage and not by_model:
        records.damaged("a token count is missing or null")
    cost = event.total_cost_usd
    main_loop_only = not by_model and bool(cost or main_loop)
    counts = {"": replace(main_loop or Counts(), cost=cost)} if main_loop_only else _by_model(by_model)
    if (models := _priced(records, counts, cost)) is None:
        return None
    return Total(
        models,
        guessed=any(spent.cost_basis == "unknown" for spent in by_model.values()),
        uuid=event.uuid,
        index=event.result_index,
        added=None if added is None else _by_model(added),
        main_loop=main_loop,
        main_loop_only=main_loop_only,
        windows={_model(name): spent.context_window for name, spent in by_model.items() if spent.context_window},
        outcome=_outcome(event),
        duration_ms=None if event.duration_ms is None else max(round(event.duration_ms), 0),
        has_subagents=event.subagent_stats is not None and event.subagent_stats.spawned > 0,
        subagent_running=event.subagent_stats is not None and event.subagent_stats.running > 0,
        crashed=event.subtype == "error_during_execution",
    )


def _priced(records: Records[Any], models: ByModel, total_cost: float | None) -> ByModel | None:
    """The models, if their costs fit the recorded total. Any cost beyond theirs goes to no model."""
    if total_cost is None:
        records.damaged("the total cost is missing or null")
        return None
    rest = total_cost - fsum(counts.cost or 0 for counts in models.values())
    if rest < -_ROUNDING_USD:
        records.damaged("its models cost more than its total")
        return None
    return models | {"": Counts(cost=rest)} if rest > _ROUNDING_USD else models


def _by_model(usage: dict[str, ModelUsage]) -> ByModel:
    models: ByModel = {}
    for name, spent in usage.items():
        cached = spent.cache_read_input_tokens, spent.cache_creation_input_tokens
        if counts := Counts(spent.input_tokens, *cached, spent.output_tokens, spent.cost, spent.thinking_tokens):
            model = _model(name)
            models[model] = models[model] + counts if model in models else counts
    return models


def _model(name: str | None) -> str:
    """Without the suffix that selects a context window, as in `claude-sonnet-4-6[1m]`."""
    name = (name or "").strip()
    return name.rpartition("[")[0] if name.endswith("m]") else name


def _outcome(result: Event) -> Outcome:
    if (result.terminal_reason or "").startswith("aborted"):
        return "cancelled"
    return "failed" if result.is_error or (result.subtype or "").startswith("error") else "completed"


def _carries_over(version: str | None) -> bool | None:
    match = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version or "")
    return tuple(map(int, match.groups())) >= _CARRIES_OVER_SINCE if match else None
