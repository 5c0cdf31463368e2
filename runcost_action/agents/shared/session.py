"""What a reader makes of an agent's logs: sessions that hold usage. Nothing here knows a log format."""

import struct
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from operator import attrgetter
from typing import Final, Literal

import msgspec
from msgspec import Struct

from runcost_action.files.listing import LogFile
from runcost_action.report import USD, Context, Outcome

_NAIVE_EPOCH = datetime(1970, 1, 1)
_EPOCH = _NAIVE_EPOCH.replace(tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)

# A cost for each of the four counts, in their order. Packed, they take 65 bytes for each response in place of 168.
SPLIT = struct.Struct("4d")


# What some usage paid for. "response" is an answer in the session's own conversation. "side" is another single call,
# such as a compaction or a title. "sum" is several calls that the log does not tell apart.
UsageKind = Literal["response", "side", "sum"]
TranscriptKeys = tuple[tuple[LogFile, str], ...]
OWN_FILE: Final = None  # Stands for a session's own file with an empty key, and saves 110 bytes a session.


class Pricing(Struct, frozen=True, array_like=True, gc=False):
    """What a list price depends on besides the model, the date and the counts."""

    one_response: bool = True  # A sum of responses gets base rates, since a price tier applies to one request.
    cache_write_1h: int = 0
    service_tier: str | None = None


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """An increment of spending: never a running total. The four counts are disjoint."""

    key: str  # Equal in every copy of this spending, and unique among one agent's logs.
    model: str | None
    input: int
    cache_read: int
    cache_write: int
    output: int
    cost: float | None  # None is "not recorded", which makes the total a lower bound.
    offset: int = 0  # Of the record in its file. Messages and the page's transcripts find it by this.
    at: int | None = None  # When the request was made, in epoch milliseconds.
    short_key: bool = False  # Two responses may have this key by chance. Their times then tell them apart.
    reasoning: int | None = None  # A part of `output`.
    pricing: Pricing | None = None  # None: the counts are too partial to put a list price on.
    kind: UsageKind = "response"
    cost_by_tokens: bytes | None = None  # The agent's split of `cost`, packed as SPLIT.
    other_currency: str | None = None  # None is USD. From a worker, "USD" would take 64 bytes for each response.
    has_tokens: bool = True  # False when the log has a cost and no counts; the counts are then 0.
    list_price: bool = False
    file: LogFile | None = None  # The file that `offset` points into, if it is not the session's own.
    has_whole_output: bool = True  # False if the log has only the count that the response started with.

    figures = property(attrgetter("model", "input", "cache_read", "cache_write", "output", "cost"))

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def currency(self) -> str:
        return self.other_currency or USD


class Caveat(Struct, frozen=True):
    """A notice for the report. It is published, so `message` is a constant sentence with nothing from a log."""

    code: str
    message: str
    lowers_cost: bool = False
    lowers_tokens: bool = False


def lower_bound(code: str, message: str) -> Caveat:
    """Spending that the log cannot show: both cost and tokens become lower bounds."""
    return Caveat(code, message, lowers_cost=True, lowers_tokens=True)


class Session(Struct, frozen=True, kw_only=True, gc=False):
    """One step of the report."""

    file: LogFile  # Decides the run, and holds the records that `Usage.offset` points to.
    stage: str
    agent: str  # As shown to people: "Claude Code".
    usage: list[Usage]
    inherited: list[Usage] = []  # Copies of what an earlier session paid for. They never count.
    covered: list[Usage] = []  # Responses that a total in `usage`, or the parent's, already holds. They never count.
    id: str | None = None  # The agent's own id, which a subagent shares if its parent's figures include it.
    name: str | None = None  # Published, so never a prompt, title or path. The default is "Session" or "Subagent".
    subagent: bool = False
    parent: str | None = None  # The `id` of the session that started this subagent.
    started_by: str | None = None  # The id of the tool call that started this subagent.
    project: str | None = None  # The folder that the agent worked in. It is a path, so it never reaches a report.
    observer: bool = False  # From a proxy or a telemetry exporter: an agent's own logs may repeat its responses.
    run: str | None = None  # The id of a RunInfo, for logs that name their own run.
    model: str | None = None  # The default is the model of the last usage.
    outcome: Outcome | None = None
    context: Context | None = None
    readings: Sequence[int] = ()  # How full the context was over time, if `usage` cannot show it. For the page's chart.
    compactions: list[int] = []  # When the context was compacted, in epoch milliseconds.
    started: int | None = None  # Epoch milliseconds.
    duration_ms: int | None = None
    tool_calls: int | None = None
    chunks: int | None = None
    caveats: tuple[Caveat, ...] = ()
    told_in: TranscriptKeys | None = ()  # The files to narrate, or OWN_FILE. Read it through `transcripts`.

    # These settle overlap between runs that are published separately. Pairs are prompt and output tokens.
    spent_before: tuple[int, int] | None = (0, 0)  # By the session before this step. None if the logs cannot tell.
    carried: tuple[int, int] | None = None  # The part of `usage` that a resume or fork probably carried over.
    carried_cost: float | None = None  # The most USD that `carried` cost. None unless the log shows a resume or fork.
    forked_from: str | None = None  # The session that `carried` came from, if the log names it.
    includes_subagents: bool = False  # Whether `usage` holds the spending of its subagents.

    @property
    def transcripts(self) -> TranscriptKeys:
        """The files to narrate, each with this session's key in it."""
        return ((self.file, ""),) if self.told_in is OWN_FILE else self.told_in


class Command(Struct, frozen=True, kw_only=True):
    """Work of a run that calls no model, such as Factory running `bun test`. Only the page shows its text."""

    label: str
    outcome: Outcome
    started: int  # Epoch milliseconds.
    duration_ms: int | None = None
    error: str = ""  # Why it failed: the exit status and the end of its output.


class RunInfo(Struct, frozen=True, kw_only=True):
    """A run of Patchmill or Factory, as its own records describe it."""

    id: str
    source: int  # The index of the artifact or path that holds it.
    started: int = 0  # Epoch milliseconds.
    parent: str | None = None  # A child run is counted with its parent.
    issue: int | None = None
    by_issue: bool = False  # Runs with an equal `issue`, known or not, work on one pull request.
    outcome: Outcome | None = None
    duration_ms: int | None = None
    pr_url: str | None = None
    branch: str | None = None
    status: str | None = None  # Patchmill's word for how the run ended.
    has_logs: bool = True
    saved_report: bytes | None = None  # Patchmill's own total, as JSON.
    caveats: tuple[Caveat, ...] = ()  # Those that belong to no one step.
    commands: tuple[Command, ...] = ()
    error: str = ""  # Why the run failed. It is text from the log, so only the page shows it.


class Damage(Struct, frozen=True):
    """A record that might hold usage and cannot be read."""

    file: LogFile
    offset: int | None
    problem: str  # Completes "<file>, line <n>: ...".


def epoch_ms(timestamp: object) -> int | None:
    """An RFC 3339 timestamp in epoch milliseconds, or None if it is not one."""
    try:
        moment = msgspec.convert(timestamp, datetime)
    except msgspec.ValidationError:
        return None
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MILLISECOND
