"""What a scan keeps of Claude Code's logs: responses, and the totals that the agent recorded."""

from msgspec import Struct
from msgspec.structs import replace

from runcost_action.agents.shared.counts import Counts
from runcost_action.report import Outcome

ByModel = dict[str, Counts]  # "" is a model that the log does not name.

# How far a response got. Until it has a stop reason, its output count is a placeholder.
STARTED, CALLED_TOOLS, ENDED_TURN = range(3)
# What it is: part of the conversation, a call that the API made on the side, or a stand-in for several.
TURN, ADVICE, REMAINDER = range(3)


class Response(Counts, frozen=True):
    key: str = ""
    model: str | None = None
    at: int | None = None
    progress: int = STARTED
    tools: tuple[str, ...] = ()
    agent: str | None = None  # The subagent that made the request.
    origin: str | None = None  # The session that a fork copied it from.
    cache_write_1h: int = 0
    fast: bool = False
    role: int = TURN

    def merged(self, later: "Response") -> "Response":
        """Each content block and each log repeats a response, and any copy may be the one with the final counts."""
        tools = self.tools if self.tools == later.tools else tuple(dict.fromkeys(self.tools + later.tools))
        prompt = later if later.prompt > self.prompt else self
        output = later if (later.output, later.progress) > (self.output, self.progress) else self
        if prompt is output is self and self.model and later.progress <= self.progress:
            return self if tools is self.tools else replace(self, tools=tools)
        return replace(
            self,
            input=prompt.input,
            cache_read=prompt.cache_read,
            cache_write=prompt.cache_write,
            cache_write_1h=prompt.cache_write_1h,
            output=output.output,
            reasoning=output.reasoning,
            cost=output.cost,
            fast=output.fast,
            model=self.model or later.model,
            progress=max(self.progress, later.progress),
            tools=tools,
        )


class Init(Struct, frozen=True, array_like=True, gc=False):
    """Output starts each turn with one."""

    model: str | None
    carries_over: bool | None  # Whether this version's totals include what a resumed session spent before.


class Total(Struct, frozen=True, array_like=True, gc=False):
    """A running total: a result, or a transcript's `cost-state`."""

    models: ByModel
    guessed: bool = False
    family: int | None = None  # When the count began. Resumes and forks keep it.
    uuid: str | None = None
    index: int | None = None  # Among the results of its process.
    added: ByModel | None = None
    main_loop: Counts | None = None  # The last turn's tokens, without subagents and compactions.
    main_loop_only: bool = False  # `models` has no other tokens than those.
    windows: dict[str, int] = {}
    outcome: Outcome | None = None
    duration_ms: int | None = None
    has_subagents: bool = False
    subagent_running: bool = False
    crashed: bool = False


class Part(Struct, array_like=True, gc=False):
    """A run of one session's records. An `init` opens a part, and a total closes one."""

    session: str | None = None
    init: Init | None = None
    responses: list[Response] = []
    total: Total | None = None
    started: int | None = None
    ended: int | None = None
    origin: str | None = None  # Set if this part holds copied history, which `started` then comes after.
    agents: dict[str, str] = {}  # The subagents that speak in it, each with its type if that is given.
    spawned: list[str] = []
    compacted: bool = False


def sum_of(models: ByModel) -> Counts:
    return sum(models.values(), Counts())


def tokens_of(responses: list[Response]) -> Counts:
    fresh = cache_read = cache_write = output = 0
    for response in responses:
        fresh += response.input
        cache_read += response.cache_read
        cache_write += response.cache_write
        output += response.output
    return Counts(fresh, cache_read, cache_write, output)


def ends_of(responses: list[Response]) -> tuple[str, ...]:
    """The keys of the first and the last response of a launch's own conversation."""
    keys = [response.key for response in responses if not (response.agent or response.origin)]
    return (*keys[:1], *keys[-1:])


def time_of(response: Response) -> int:
    return response.at or 0


def covers(later: ByModel, earlier: ByModel) -> bool:
    return all(model in later and later[model].covers(counts) for model, counts in earlier.items())


def beyond(later: ByModel, earlier: ByModel) -> ByModel:
    """What was spent between two readings. A model whose tokens did not grow has only rounding left."""
    added = {model: counts - earlier[model] if model in earlier else counts for model, counts in later.items()}
    return {model: counts for model, counts in added.items() if counts.tokens or (counts.cost or 0) > 1e-12}


def signature(counts: Counts) -> tuple[int, int, int, int]:
    return counts.input, counts.cache_read, counts.cache_write, counts.output
