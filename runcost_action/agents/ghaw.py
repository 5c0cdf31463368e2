"""GitHub Agentic Workflows: the `token-usage.jsonl` of its firewall, which has a line for each response."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from runcost_action.agents.shared.contract import Agent, Format, Log
from runcost_action.agents.shared.counts import ONE_RESPONSE, USD_PER_AI_CREDIT, Amount, Count, Counts
from runcost_action.agents.shared.reconcile import reconcile
from runcost_action.agents.shared.session import Caveat, Damage, Session, epoch_ms, lower_bound
from runcost_action.agents.shared.trace import Rules, Trace, Turn
from runcost_action.files.records import Records

RULES = Rules(name="gh-aw", observer=True)

LINES_MISSING = lower_bound(
    "ghaw-lines-missing", "The running total in gh-aw's token log shows responses that the log lacks."
)
NO_THOUGHTS = lower_bound("ghaw-no-thoughts", "gh-aw's token log leaves out the reasoning tokens of Gemini models.")
CACHE_UNCLEAR = Caveat(
    "ghaw-cache-unclear",
    "gh-aw's token log does not say whether its input counts include cache reads. They were taken to.",
    lowers_tokens=True,
)
_ROUNDING = 1e-4  # The log rounds credits to six decimals.
_CONVINCING_LINES = 3


class _Line(Struct, gc=False):
    request_id: str
    timestamp: str
    provider: str
    input_tokens: Count
    output_tokens: Count
    cache_read_tokens: Count
    cache_write_tokens: Count
    model: str | None = None
    path: str = ""
    streaming: bool = False
    input_tokens_include_cache: bool | None = None
    ai_credits_this_response: Amount | None = None
    ai_credits_total: Amount | None = None

    @property
    def route(self) -> tuple[object, ...]:
        return self.provider, self.model, self.path, self.streaming


_Fact = tuple[int, _Line]  # With its offset.


def _scan(records: Records[_Line]) -> list[_Fact]:
    return [(records.offset, line) for line in records]


class _CacheRule:
    """Whether `input_tokens` includes the cache depends on the provider's reply, and only newer logs say so.

    Anthropic's never does, and OpenAI's always does. Copilot's may do either. A line with an input of 7 and a cache
    read of 15,000 shows that it does not, for every line of that model and path.
    """

    def __init__(self, lines: list[_Line]) -> None:
        self._beside = {line.route for line in lines if _shows_cache_beside_input(line)}
        reads = {line.request_id: line.route for line in lines if line.cache_read_tokens and _may_do_either(line)}
        routes = Counter(reads.values())
        self.unclear = {route for route, count in routes.items() if count < _CONVINCING_LINES} - self._beside

    def counts(self, line: _Line) -> Counts:
        read, written, credits = line.cache_read_tokens, line.cache_write_tokens, line.ai_credits_this_response
        includes_cache = line.input_tokens_include_cache
        if includes_cache is None:
            includes_cache = line.route not in self._beside
        prompt = line.input_tokens if includes_cache else line.input_tokens + read + written
        cost = credits * USD_PER_AI_CREDIT if credits else None
        return Counts.from_prompt(prompt, cache_read=read, cache_write=written, output=line.output_tokens, cost=cost)


def _shows_cache_beside_input(line: _Line) -> bool:
    if line.provider == "anthropic" or "/messages" in line.path:
        return True
    return _may_do_either(line) and (line.cache_write_tokens > 0 or line.input_tokens < line.cache_read_tokens)


def _may_do_either(line: _Line) -> bool:
    is_known = line.input_tokens_include_cache is not None or (line.streaming and "/responses" in line.path)
    return line.provider == "copilot" and not is_known


def assemble(logs: list[Log[_Fact]]) -> Iterator[Session | Damage]:
    rule = _CacheRule([line for log in logs for _, line in log.facts])
    return reconcile(RULES, [Log(log.file, log.format, log.stage, _traces(log.facts, rule)) for log in logs])


def _traces(facts: list[_Fact], rule: _CacheRule) -> list[Trace]:
    """The log does not tell sessions apart, so each model's responses make a step."""
    traces: dict[str | None, Trace] = {}
    reached = 0.0
    for offset, line in facts:
        at = epoch_ms(line.timestamp)
        if (trace := traces.get(line.model)) is None:
            trace = traces[line.model] = Trace(line.request_id, [Turn()], started=at)
        model = None if line.model == "unknown" else line.model
        trace.turns[0].usage.append(
            rule.counts(line).usage(line.request_id, model, offset=offset, at=at, pricing=ONE_RESPONSE)
        )
        if line.ai_credits_total is not None:
            if line.ai_credits_total > reached + (line.ai_credits_this_response or 0) + _ROUNDING:
                _note(trace, LINES_MISSING)
            reached = line.ai_credits_total
        if line.provider == "gemini":
            _note(trace, NO_THOUGHTS)
        if rule.unclear and line.route in rule.unclear:
            _note(trace, CACHE_UNCLEAR)
    return list(traces.values())


def _note(trace: Trace, caveat: Caveat) -> None:
    if caveat not in trace.caveats:
        trace.caveats += (caveat,)


AGENT = Agent(
    formats=(
        Format(
            name="gh-aw's token log",
            record=_Line,
            may_hold_usage=lambda record: "input_tokens" in record or record.get("event") == "token_usage",
            scan=_scan,
            in_pieces=True,
            signature=rb'"_schema":\s*"token-usage/',
        ),
    ),
    fact=_Fact,
    assemble=assemble,
)
