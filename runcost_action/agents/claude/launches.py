"""Splits each of Claude Code's logs into launches. A launch is one process: a first run, a resume or a fork."""

from msgspec import Struct
from msgspec.structs import replace

from runcost_action.agents.claude.facts import ByModel, Init, Part, Response, Total, beyond, covers, ends_of, sum_of
from runcost_action.agents.shared.contract import Log
from runcost_action.agents.shared.counts import Counts
from runcost_action.files.listing import LogFile
from runcost_action.report import Outcome

_NOTHING = Counts()


class Launch(Struct, eq=False, gc=False):
    log: Log[Part]  # Decides the stage.
    session: str
    is_output: bool
    file: LogFile
    position: int  # Among the launches of its session in that file.
    has_state: bool = False  # Whether a `cost-state` is among its totals.
    parts: list[Part] = []
    transcripts: list[tuple[LogFile, str]] = []
    shown: list[Response] = []  # As its own logs have them, copies included.
    responses: list[Response] = []  # Those that belong to it, each at its fullest.
    unpaid: list[Response] = []  # Those of them that no total covers, once set apart.
    inherited: list[Response] = []  # Copied from a session that has no transcript here.
    totals: list[Total] = []
    total: ByModel = {}  # The largest of them. Empty if it recorded no spending.
    spent: Counts = _NOTHING  # The sum of `total`.
    base: ByModel | None = None  # How much of `total` earlier launches spent, once that is known.
    main_loop: Counts | None = None
    init: Init | None = None
    origin: str | None = None
    started: int | None = None
    ended: int | None = None
    duration_ms: int | None = None
    outcome: Outcome | None = None
    subagent_running: bool = False
    pooled: "list[Launch]" = []  # Others whose totals may cover its responses.

    @property
    def share(self) -> ByModel:
        return beyond(self.total, self.base or {})

    @property
    def model(self) -> str | None:
        return self.init.model if self.init else None

    @property
    def carries_over(self) -> bool | None:
        return self.init.carries_over if self.init else None

    @property
    def counts_on(self) -> bool:
        """`carries_over`, or where the version is not given, the signs of a version that does."""
        if self.carries_over is not None:
            return self.carries_over
        return self.has_state or any(total.index is not None for total in self.totals)

    @property
    def main_loop_only(self) -> bool:
        return not self.has_state and self.totals[-1].main_loop_only

    def add(self, part: Part, segment: int) -> None:
        self.parts.append(part)
        self.shown += part.responses
        self.started = part.started if part.origin else self.started or part.started
        self.origin, self.ended = part.origin or self.origin, part.ended or self.ended
        self.init = self.init or part.init
        if (transcript := (self.file, str(segment))) not in self.transcripts[-1:]:
            self.transcripts.append(transcript)

    def close(self, total: Total) -> None:
        if total.main_loop is not None:
            self.main_loop = (self.main_loop or _NOTHING) + total.main_loop
        if total.duration_ms is not None:
            self.duration_ms = (self.duration_ms or 0) + total.duration_ms
        if total.added is not None and not self.total and total.models:
            self.base = beyond(total.models, total.added)
        models = total.models
        if total.main_loop_only:
            model = self.model or next((r.model for r in self.shown if not r.agent), None) or ""
            models = {model: replace(self.main_loop or _NOTHING, cost=models[""].cost)}
        self.totals.append(total)
        self.has_state = not self.is_output
        self.outcome, self.subagent_running = total.outcome, total.subagent_running
        if models:
            self.total, self.spent = models, sum_of(models)

    def absorb(self, other: "Launch") -> None:
        """Take in another record of the same process. This one keeps its stage."""
        if other.has_state and not self.has_state:
            self.base = other.base if self.base is None else self.base
            # Only a transcript has the prompts. But after a kill, it runs on from the attempt before.
            if ends_of(self.shown)[:1] in ((), ends_of(other.shown)[:1]):
                self.transcripts, self.started = list(other.transcripts), other.started or self.started
        elif self.is_output != other.is_output and other.spent.tokens > self.spent.tokens:
            self.transcripts += other.transcripts
        if other.spent.tokens > self.spent.tokens:
            self.total, self.spent, self.subagent_running = other.total, other.spent, other.subagent_running
            self.outcome = other.outcome or self.outcome
        self.has_state |= other.has_state
        self.parts += other.parts
        self.shown += other.shown
        self.totals += other.totals
        self.origin, self.ended = self.origin or other.origin, max(self.ended or 0, other.ended or 0) or None


def launches_of(log: Log[Part], *, is_output: bool) -> list[Launch]:
    """A file can hold several sessions, and a session several launches."""
    done: dict[str, list[Launch]] = {}
    pending: dict[str, list[tuple[Part, int]]] = {}
    session = next((part.session for part in log.facts if part.session), "")
    segment = 0  # The narrator starts a new transcript after each total.
    for part in log.facts:
        session = part.session or session
        pending.setdefault(session, []).append((part, segment))
        if part.total is None:
            continue
        segment += 1
        launches, parts = done.setdefault(session, []), pending.pop(session)
        previous = launches[-1] if launches else None
        if not (previous and is_output and _same_process(previous, part.total, any(p.init for p, _ in parts))):
            launches.append(Launch(log, session, is_output, log.file, len(launches)))
            if previous and not is_output and _same_count(previous, part.total):
                launches[-1].base = previous.total
        for earlier in parts:
            launches[-1].add(*earlier)
        launches[-1].close(part.total)
    for session, parts in pending.items():
        if any(part.responses or part.init for part, _ in parts):
            launches = done.setdefault(session, [])
            launches.append(Launch(log, session, is_output, log.file, len(launches)))
            for earlier in parts:
                launches[-1].add(*earlier)
    return [launch for launches in done.values() for launch in launches]


def _same_process(launch: Launch, result: Total, after_init: bool) -> bool:
    """Whether a result continues the one before it in its file, as opposed to output appended by a later process."""
    if result.index == 0:
        return False
    if not result.models:
        return not after_init or result.index is not None
    if result.added is not None:  # Then a count that `/clear` restarted shows, even if it has grown past the old one.
        return sum_of(beyond(result.models, result.added)).tokens == launch.spent.tokens
    spent = sum_of(result.models)
    if result.main_loop_only:
        return not after_init and (spent.cost or 0) >= (launch.spent.cost or 0)
    if not covers(result.models, launch.total):
        return False
    grown = spent - launch.spent
    in_same_turn = launch.init is not None and not after_init
    return bool(result.index) or in_same_turn or not grown or grown.covers(result.main_loop or _NOTHING)


def _same_count(previous: Launch, state: Total) -> bool:
    return previous.totals[-1].family == state.family and covers(state.models, previous.total)
