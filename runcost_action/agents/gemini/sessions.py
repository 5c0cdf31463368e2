"""Splits Gemini CLI's sessions into steps. A run's statistics give its total, and chat files its single responses."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from runcost_action.agents.gemini.chats import Response, Turn, gather, spent_in
from runcost_action.agents.gemini.records import Chat, Run
from runcost_action.agents.shared.caveats import KILLED
from runcost_action.agents.shared.contract import Log
from runcost_action.agents.shared.counts import SEVERAL_RESPONSES, Counts
from runcost_action.agents.shared.session import Caveat, Damage, Session, Usage, gap
from runcost_action.report import Context

NAME = "Gemini CLI"
_WRITE_LAG_MS = 1000  # The chat file and the stream each read the clock for themselves.

NO_USAGE = gap(
    "gemini-no-usage", "Gemini CLI prints no usage for a run that fails or is killed. Upload its `chats` folder."
)
CHATS_ONLY = gap(
    "gemini-chats-only",
    "Gemini CLI's chat files leave out its routing requests. Upload the output of `--output-format json` too.",
)
UNMATCHED = gap(
    "gemini-unmatched",
    "Some of Gemini CLI's chats could not be matched to a run, and were taken to be part of its statistics. "
    "Upload every run's output and the whole `chats` folder.",
)
NO_MODEL = Caveat("gemini-no-model", "A Gemini CLI stream names no model. Use `--output-format json`.")


class _Output(Struct, gc=False):
    """A run, where its output lies, and the responses in the chat files that were its."""

    log: Log[Any]
    number: int  # Among the runs of its file.
    run: Run
    responses: list[Response] = []

    @property
    def total(self) -> Counts:
        return sum((self.run.stats or {}).values(), Counts())


def assemble(logs: list[Log[Any]]) -> Iterator[Session | Damage]:
    chats = gather([log for log in logs if log.facts and isinstance(log.facts[0], Chat)])
    yield from chats.damage
    outputs = _outputs([log for log in logs if log.facts and isinstance(log.facts[0], Run)])
    # Output that names no session may be of any chat that has no output of its own.
    if unnamed := outputs.pop(None, []):
        loose = [turn for session in list(chats.turns) if session not in outputs for turn in chats.turns.pop(session)]
        yield from _sessions(None, unnamed, loose)
    has_stats = any(output.total for runs in outputs.values() for output in runs)
    for session in dict.fromkeys([*outputs, *chats.turns]):
        found = _sessions(session, outputs.get(session, []), chats.turns.get(session, []))
        if session is None and has_stats:  # These chats may be in any run's statistics.
            found = (replace(step, usage=[], caveats=(UNMATCHED,)) for step in found)
        yield from found


def _outputs(logs: list[Log[Run]]) -> dict[str | None, list[_Output]]:
    """Each session's runs, without copies."""
    runs = [output for log in sorted(logs, key=lambda log: log.order(None)) for output in _whole_runs(log)]
    with_stats = {(o.run.session, o.run.started or o.log.stage) for o in runs if o.run.stats is not None}
    distinct: dict[str, _Output] = {}
    for output in runs:
        run = output.run
        # An error on stderr, or an early copy of a stream, adds nothing to the same run's statistics.
        if run.stats is not None or (run.session, run.started or output.log.stage) not in with_stats:
            distinct.setdefault(_identity(output), output)
    by_session = defaultdict(list)
    for output in distinct.values():
        by_session[output.run.session].append(output)
    return by_session


def _identity(output: _Output) -> str:
    run = output.run
    return f"{run.session} {run.started or run.latency} {output.total.mark}"


def _whole_runs(log: Log[Run]) -> list[_Output]:
    runs = [Run()]
    for part in log.facts:
        if part.opens:
            runs.append(replace(part, outcome=part.outcome or "unfinished"))
            continue
        run = runs[-1]
        run.ended = part.ended or run.ended
        if part.outcome:
            run.outcome, run.stats, run.tool_calls = part.outcome, part.stats, part.tool_calls
    return [_Output(log, number, run) for number, run in enumerate(runs) if run.outcome]


def _sessions(session: str | None, outputs: list[_Output], turns: list[Turn]) -> Iterator[Session]:
    turns = _claim_by_time(outputs, turns)
    left = _claim_by_size([output for output in outputs if not output.run.started and output.total], turns)
    failed = [output for output in outputs if not output.run.started and output.run.stats is None]
    if len(failed) == 1:
        failed[0].responses, left = left, []
    for output in outputs:
        yield from _steps_of_run(output)
    for step in _steps(session, left):
        yield replace(step, caveats=(CHATS_ONLY,))


def _claim_by_time(outputs: list[_Output], turns: list[Turn]) -> list[Turn]:
    """Gives each stream the turns that began while it ran, and returns the others."""
    streams = sorted((output for output in outputs if output.run.started), key=lambda output: output.run.started or 0)
    left = []
    for turn in turns:
        at = turn[0].usage.at or 0
        after = bisect_right(streams, at, key=lambda output: output.run.started or 0)
        if after and at <= (streams[after - 1].run.ended or 0) + _WRITE_LAG_MS:
            streams[after - 1].responses += turn
        else:
            left.append(turn)
    return left


def _claim_by_size(outputs: list[_Output], turns: list[Turn]) -> list[Response]:
    """Output without times takes the largest turn that it covers, then what else it has room for. Returns the rest."""
    waiting = deque(sorted(((spent_in(turn), turn) for turn in turns), key=lambda sized: sized[0].tokens))
    smaller: list[tuple[Counts, Turn]] = []
    for output in sorted(outputs, key=lambda output: output.total.tokens):
        total = output.total
        while waiting and waiting[0][0].tokens <= total.tokens:
            smaller.append(waiting.popleft())
        index = next((i for i in reversed(range(len(smaller))) if total.covers(smaller[i][0])), None)
        if index is not None:
            output.responses += smaller.pop(index)[1]
    left = deque(sorted((r for _, turn in [*smaller, *waiting] for r in turn), key=lambda r: r.usage.at or 0))
    for output in outputs:
        room = output.total - spent_in(output.responses)
        while left and room.covers(counts := Counts.of(left[0].usage)):
            output.responses.append(left.popleft())
            room -= counts
    return list(left)


def _steps_of_run(output: _Output) -> Iterator[Session]:
    run, log = output.run, output.log
    steps = _steps(run.session, [replace(response, stage=log.stage) for response in output.responses])
    main = next((step for step in steps if not step.subagent), None)
    subagents = [step for step in steps if step is not main]
    rest = _beyond_chats(output, output.responses)
    if rest is None:  # The two records disagree, and the statistics win.
        main, subagents, rest = main and replace(main, usage=[]), [], _beyond_chats(output, []) or []
    main = main or Session(
        file=log.file,
        stage=log.stage,
        agent=NAME,
        usage=[],
        id=run.session,
        model=max(rest, key=lambda usage: Counts.of(usage).tokens).model if rest else None,
        tool_calls=None if subagents else run.tool_calls,
        transcripts=((log.file, str(output.number)),),
    )
    applies = {
        NO_USAGE: run.stats is None and not output.responses,
        KILLED: run.outcome == "unfinished" and bool(output.responses),
        CHATS_ONLY: run.stats is None and run.outcome != "unfinished" and bool(output.responses),
        UNMATCHED: _is_doubtful_match(output),
        NO_MODEL: any(usage.model is None for usage in rest),
    }
    yield replace(
        main,
        usage=main.usage + rest,
        outcome=run.outcome,
        started=run.started or main.started,
        duration_ms=max(run.ended - run.started, 0) if run.started and run.ended else main.duration_ms,
        caveats=tuple(caveat for caveat, holds in applies.items() if holds),
    )
    yield from subagents


def _is_doubtful_match(output: _Output) -> bool:
    run, own = output.run, [response for response in output.responses if not response.subagent]
    if run.main_tokens is not None:
        return spent_in(own).tokens not in (0, run.main_tokens)
    # A run has one prompt. A second one that only fitted by size may be another run's, unless the sum is exact.
    by_size = run.stats is not None and not run.started
    several = by_size and len({response.prompt for response in own}) > 1
    return several and spent_in(output.responses).tokens != output.total.tokens


def _beyond_chats(output: _Output, responses: list[Response]) -> list[Usage] | None:
    """What a run's statistics hold besides these responses, or None if they do not hold them all."""
    run = output.run
    if run.stats is None:
        return []
    rest = dict(run.stats)
    for response in responses:
        name, counts = "" if "" in rest else response.usage.model or "", Counts.of(response.usage)
        if not rest.get(name, Counts()).covers(counts):
            return None
        rest[name] = rest.get(name, Counts()) - counts
    chosen = None if (run.model or "auto").startswith("auto") else run.model
    at = run.started or (output.responses[0].usage.at if output.responses else None)
    return [
        counts.usage(f"{_identity(output)} {name}", name or chosen, at=at, pricing=SEVERAL_RESPONSES)
        for name, counts in rest.items()
        if counts or (name and not responses)
    ]


def _steps(session: str | None, responses: list[Response]) -> list[Session]:
    groups: dict[tuple[str, str | None, str], list[Response]] = defaultdict(list)
    for response in responses:
        groups[response.stage, response.subagent, response.log.facts[0].session].append(response)
    steps = []
    for (stage, subagent, own_session), members in groups.items():
        first, last = members[0].usage, members[-1].usage
        readings = [Counts.of(response.usage).tokens for response in members]
        step = Session(
            file=members[0].log.file,
            stage=stage,
            agent=NAME,
            usage=[response.usage for response in members],
            id=session or own_session,
            subagent=subagent is not None,
            model=last.model,
            context=Context(readings[-1]),
            readings=readings,
            started=first.at,
            duration_ms=max(last.at - first.at, 0) if first.at and last.at and len(members) > 1 else None,
            tool_calls=sum(response.tool_calls for response in members),
            transcripts=tuple(dict.fromkeys((response.log.file, response.prompt) for response in members)),
        )
        steps.append(step)
    return steps
