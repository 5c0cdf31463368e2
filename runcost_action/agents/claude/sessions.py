"""From Claude Code's launches to sessions. A recorded total counts for what it covers, and responses for the rest."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from runcost_action.agents.claude.caveats import FORKED, PARENT_MISSING, caveats_of
from runcost_action.agents.claude.coverage import settle
from runcost_action.agents.claude.facts import (
    CALLED_TOOLS,
    ENDED_TURN,
    REMAINDER,
    TURN,
    Part,
    Response,
    ends_of,
    signature,
    sum_of,
    time_of,
    tokens_of,
)
from runcost_action.agents.claude.launches import Launch, launches_of
from runcost_action.agents.claude.matching import match
from runcost_action.agents.shared.contract import Log
from runcost_action.agents.shared.counts import ONE_RESPONSE, Counts
from runcost_action.agents.shared.session import Caveat, Pricing, Session, Usage
from runcost_action.files.listing import LogFile
from runcost_action.report import Context, Outcome

NAME = "Claude Code"
OUTPUT = "Claude Code's output"
_AGENT_TYPE = re.compile(r"[\w:-]{1,40}")


def assemble(logs: list[Log[Part]]) -> list[Session]:
    outputs: list[Launch] = []
    transcripts: list[Launch] = []
    for log in sorted(logs, key=_order):
        is_output = log.format.name == OUTPUT
        (outputs if is_output else transcripts).extend(launches_of(log, is_output=is_output))
    launches = match(outputs, transcripts)
    settle(launches)
    steps = _Steps(transcripts, outputs)
    launches.sort(key=lambda launch: (launch.started or 0, launch.spent.tokens))
    return [session for launch in launches for session in steps.of(launch)]


def _order(log: Log[Part]) -> tuple[object, ...]:
    """Of two uploads of a growing log, the shorter is the earlier."""
    order = log.order(next((part.started for part in log.facts if part.started), None))
    return order[0], log.file.size, order


class _Steps:
    """Makes a session of each launch, and one of each of its subagents."""

    def __init__(self, transcripts: list[Launch], outputs: list[Launch]) -> None:
        self._recorded = {launch.session for launch in transcripts + outputs if launch.total}
        self._agent_types: dict[str, str] = {}
        self._agent_logs: dict[str, LogFile] = {}
        for launch in transcripts + outputs:
            for part in launch.parts:
                for agent, kind in part.agents.items():
                    self._agent_types[agent] = kind or self._agent_types.get(agent, "")
                    self._agent_logs.setdefault(agent, launch.file)
        # Output has no prompts, so a transcript of the same responses is the better one to narrate.
        self._narrations = {ends_of(launch.shown): launch.transcripts for launch in transcripts} if outputs else {}

    def of(self, launch: Launch) -> Iterator[Session]:
        share, responses = launch.share, launch.responses + launch.unpaid
        if launch.unpaid and launch.responses:
            responses.sort(key=time_of)
        is_silent = launch.is_output and not launch.shown and not launch.total
        if not (share or launch.unpaid or launch.inherited or is_silent):
            return
        threads: dict[str | None, list[Response]] = defaultdict(list, {None: []})
        for response in responses:
            threads[response.agent].append(response)
        usage: dict[str | None, list[Usage]] = defaultdict(list)
        for response in launch.unpaid:
            usage[response.agent].append(_usage(response))
        owners = _sole_users(launch) if len(threads) > 1 and share else {}
        for model, counts in sorted(share.items()):
            usage[owners.get(model)].append(_recorded(launch, model, counts))
        if is_silent and launch.totals:
            usage[None].append(_recorded(launch, launch.model or "", Counts(cost=0.0)))
        main = self._main(launch, threads.pop(None), usage[None])
        has_parent = bool(main.usage or main.tool_calls is not None or not threads)
        if has_parent:
            yield main
        # Whatever lowers the launch's figures may lower those of a subagent that was counted from its responses.
        caveats = main.caveats if has_parent or launch.total else (PARENT_MISSING,)
        for agent, thread in threads.items():
            if agent and (usage[agent] or not launch.pooled):
                yield self._subagent(launch, agent, thread, usage[agent], caveats if usage[agent] else ())

    def _main(self, launch: Launch, thread: list[Response], usage: list[Usage]) -> Session:
        last = _last_turn(thread)
        outcome = launch.outcome or _outcome(launch, last)
        caveats = caveats_of(launch, is_unfinished=outcome == "unfinished", logged_agents=self._agent_logs)
        inherited = [response for response in launch.inherited if response.origin not in self._recorded]
        if inherited and sum_of(launch.share).covers(tokens_of(inherited + launch.responses)):
            caveats.append(FORKED)
            inherited = []
        if launch.pooled:  # The responses of several launches are mixed.
            last = None
        elapsed = max(launch.ended - launch.started, 0) if launch.ended and launch.started else None
        narration = None if launch.has_state or last is None else self._narrations.get(ends_of(thread))
        return Session(
            file=launch.log.file,
            stage=launch.log.stage,
            agent=NAME,
            usage=usage,
            inherited=list(map(_usage, inherited)),
            id=launch.session or None,
            model=launch.model or _costliest(usage) if last is None else last.model,
            outcome=outcome,
            context=_context(launch, last),
            started=launch.started,
            duration_ms=elapsed if launch.duration_ms is None else launch.duration_ms,
            tool_calls=None if last is None else _tool_calls(thread),
            caveats=tuple(caveats),
            transcripts=tuple(narration or launch.transcripts),
        )

    def _subagent(
        self, launch: Launch, agent: str, thread: list[Response], usage: list[Usage], caveats: tuple[Caveat, ...]
    ) -> Session:
        kind, last = self._agent_types.get(agent, ""), _last_turn(thread)
        times = [response.at for response in thread if response.at]
        return Session(
            file=launch.log.file,
            stage=launch.log.stage,
            agent=NAME,
            usage=usage,
            id=launch.session or None,
            name=f"Subagent {kind}" if _AGENT_TYPE.fullmatch(kind) else None,
            subagent=True,
            model=None if last is None else last.model,
            outcome="completed" if last is not None and last.progress == ENDED_TURN else None,
            context=_context(launch, last),
            started=min(times, default=None),
            duration_ms=max(times) - min(times) if len(times) > 1 else None,
            tool_calls=_tool_calls(thread),
            caveats=caveats,
            transcripts=((self._agent_logs[agent], agent),) if agent in self._agent_logs else (),
        )


def _sole_users(launch: Launch) -> dict[str, str | None]:
    """A total is not split by subagent. But a model's share is one subagent's if its prompts account for all of it."""
    prompts: dict[tuple[str | None, str | None], int] = defaultdict(int)
    for response in launch.responses:
        if response.agent:
            prompts[response.model, response.agent] += response.prompt
    share = launch.share
    return {m: agent for (m, agent), prompt in prompts.items() if m and m in share and share[m].prompt == prompt}


def _recorded(launch: Launch, model: str, counts: Counts) -> Usage:
    """The key is the reading that the share leads up to, which every record of the launch agrees on."""
    key = f"{launch.session} {model} {signature(launch.spent)} {launch.spent.cost or 0:.6f}"
    if not (launch.total and launch.counts_on):  # Its count began at zero, so another's may have ended alike.
        key += f" {launch.totals[0].uuid}"
    usage = counts.usage(key, model or None)
    return usage if counts.tokens or not counts.cost else replace(usage, has_tokens=False)


def _usage(response: Response) -> Usage:
    pricing = ONE_RESPONSE
    if response.cache_write_1h or response.fast or response.role == REMAINDER:
        pricing = Pricing(response.role != REMAINDER, response.cache_write_1h, "fast" if response.fast else None)
    return response.usage(response.key, response.model, at=response.at, pricing=pricing)


def _outcome(launch: Launch, last: Response | None) -> Outcome | None:
    """For a launch with no result. One that still wrote its `cost-state` was stopped, not killed."""
    if launch.is_output:
        return "unfinished"
    if last is not None and last.progress == CALLED_TOOLS:
        return "cancelled" if launch.total else "unfinished"
    return "completed" if launch.total or (last is not None and last.progress == ENDED_TURN) else None


def _last_turn(thread: list[Response]) -> Response | None:
    return next((response for response in reversed(thread) if response.role == TURN), None)


def _tool_calls(thread: list[Response]) -> int:
    return sum([len(response.tools) for response in thread])


def _costliest(usage: list[Usage]) -> str | None:
    return max(usage, key=lambda spent: spent.cost or 0).model if usage else None


def _context(launch: Launch, last: Response | None) -> Context | None:
    if last is None or not last.prompt:
        return None
    windows = (total.windows.get(last.model or "") for total in reversed(launch.totals))
    return Context(last.prompt, next(filter(None, windows), None))
