"""Qwen Code: its `json` and `stream-json` output, and the chat files in its home folder."""

from collections.abc import Iterator

from msgspec.structs import replace

from runcost_action.agents.qwen.chats import Line, scan_chat
from runcost_action.agents.qwen.narrator import ChatNarrator, OutputNarrator
from runcost_action.agents.qwen.output import Event, scan_output
from runcost_action.agents.shared.contract import Agent, Format, Log
from runcost_action.agents.shared.counts import Counts
from runcost_action.agents.shared.reconcile import reconcile
from runcost_action.agents.shared.session import Caveat, Damage, Session, gap
from runcost_action.agents.shared.trace import Rules, Trace
from runcost_action.agents.shared.work import sum_of
from runcost_action.files.lines import Probe
from runcost_action.files.records import Medium

RULES = Rules(name="Qwen Code", totals_hold_subagents=True, likeness=lambda usage: (usage.prompt, usage.output))

_ADD_CHATS = "Upload `~/.qwen/projects` as well."
MAY_BE_RESUMED = Caveat(
    "qwen-possible-resume",
    "A Qwen Code result totals more than its own responses. The rest was spent by subagents or compactions, perhaps "
    f"on other models, or before a resume or fork. {_ADD_CHATS}",
)
MAY_BE_FORK = gap(
    "qwen-possible-fork",
    f"A Qwen Code result may include another session in these logs, so only its own responses count. {_ADD_CHATS}",
)


def _is_output(record: Probe) -> bool:
    if record.get("type") == "result":
        return "duration_api_ms" in record and "total_cost_usd" not in record
    return "qwen_code_version" in record or (
        "uuid" in record and record.get("uuid") == record.inner("message").get("id")
    )


def _is_chat(record: Probe) -> bool:
    return (
        "uuid" in record and "sessionId" in record and ("systemPayload" in record or "parts" in record.inner("message"))
    )


def assemble(logs: list[Log[Trace]]) -> Iterator[Session | Damage]:
    found = _whole_outputs({trace: log for log in logs for trace in log.facts})
    forks = _Forks(list(found))
    return reconcile(RULES, [replace(log, facts=[forks.settle(trace)]) for trace, log in found.items()])


def _whole_outputs(found: dict[Trace, Log[Trace]]) -> dict[Trace, Log[Trace]]:
    """Leaves out early copies of an output, and joins an output that lacks its `init` to the file before it."""
    in_finished = {usage.key for trace in found if trace.total for usage in trace.turns[0].usage}
    unfinished = [trace for trace in found if trace.is_output and not trace.total and trace.turns[0].usage]
    early_copies = {trace for trace in unfinished if trace.turns[0].usage[0].key in in_finished}
    whole = {trace: log for trace, log in found.items() if trace not in early_copies}
    heads = {(trace.session, found[trace].stage): trace for trace in unfinished if trace in whole}
    for tail, log in found.items():
        if tail.total and tail.transcript == "0" and (head := heads.pop((tail.session, log.stage), None)):
            first, second = head.turns[0], tail.turns[0]
            usage = first.usage + [replace(spent, file=log.file) for spent in second.usage]
            turn = replace(second, usage=usage, subagents=first.subagents + second.subagents)
            whole[replace(head, turns=[turn], total=tail.total, model=tail.model or head.model)] = whole.pop(head)
            del whole[tail]
    return whole


class _Forks:
    """A fork's total includes its parent's, and only its chat says so.

    A run prints 24,000 tokens. Another session shows responses of 30,000 and prints 54,000: it is a fork of that run.
    """

    def __init__(self, traces: list[Trace]) -> None:
        self._with_chat = {trace.session for trace in traces if not trace.is_output}
        totals = [(trace.session, reached) for trace in traces for reached in _running_totals(trace)]
        self._session_at = {reached.mark: session for session, reached in totals}
        self._least: dict[str | None, int] = {}  # Each session's smallest total.
        for session, reached in sorted(totals, key=lambda pair: pair[1].tokens):
            self._least.setdefault(session, reached.tokens)

    def settle(self, trace: Trace) -> Trace:
        if trace.total is None or trace.session in self._with_chat:
            return trace
        turn, total = trace.turns[0], trace.total.sum
        shown = sum_of(turn.usage)
        rest = total - shown
        is_first_process = not rest or trace.total.own_tokens == shown.tokens
        if is_first_process or self._least[trace.session] < total.tokens:  # `reconcile` knows about resumes.
            return trace
        only_its_responses = [replace(turn, reached=total)]
        if rest.mark in self._session_at:
            return replace(trace, turns=only_its_responses)
        if not turn.subagents and next(iter(self._least.values())) <= rest.tokens:
            return replace(trace, turns=only_its_responses, caveats=(MAY_BE_FORK,))
        return replace(trace, caveats=(MAY_BE_RESUMED,))


def _running_totals(trace: Trace) -> list[Counts]:
    """Where a later process could have started from."""
    if trace.total:
        return [trace.total.sum]
    if trace.is_output:
        return [shown] if (shown := sum_of(trace.turns[0].usage)) else []
    return [turn.reached for turn in trace.turns if turn.reached]


AGENT = Agent(
    formats=(
        Format(
            name="Qwen Code's output",
            recognises=_is_output,
            record=Event,
            medium=Medium.STDOUT,
            may_hold_usage=lambda record: record.get("type") in ("assistant", "result"),
            scan=scan_output,
            narrator=OutputNarrator,
            signature=rb'"qwen_code_version":|"subtype":\s*"init",\s*"uuid":',
        ),
        Format(
            name="a Qwen Code chat",
            recognises=_is_chat,
            record=Line,
            may_hold_usage=lambda record: "usageMetadata" in record or record.get("subtype") == "ui_telemetry",
            scan=scan_chat,
            narrator=ChatNarrator,
            signature=rb'"parentUuid":[^{]{1,300}"provenance":',
        ),
    ),
    fact=Trace,
    assemble=assemble,
)
