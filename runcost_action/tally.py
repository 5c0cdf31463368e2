"""From sessions whose usage is counted once to steps and a table."""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from math import fsum

from msgspec.structs import replace

from runcost_action.model import Cost, ModelTotals, Stage, Step, Table, Tokens, Totals
from runcost_action.sessions import Caveat, Session, Usage
from runcost_action.totals import UNKNOWN_MODEL, cost_fields, lower_bound, sum_of


class _Tally:
    """The running sum of some usage."""

    __slots__ = ("amounts", "list_price", "some_without_cost", "some_without_tokens", "tokens", "unpriced")

    def __init__(self, usages: list[Usage]) -> None:
        fresh = cache_read = cache_write = output = 0
        reasoning = None
        with_tokens = without_tokens = without_cost = list_price = unpriced = False
        amounts: dict[str, list[float]] = defaultdict(list)
        for usage in usages:
            fresh += usage.input
            cache_read += usage.cache_read
            cache_write += usage.cache_write
            output += usage.output
            if usage.reasoning is not None:
                reasoning = (reasoning or 0) + usage.reasoning
            if usage.has_tokens:
                with_tokens = True
            else:
                without_tokens = True
            if usage.cost is None:
                without_cost = True
                continue
            amounts[usage.currency].append(usage.cost)
            if usage.list_price:
                list_price = True
            elif not usage.cost and (usage.input or usage.output or usage.cache_read or usage.cache_write):
                unpriced = True
        self.tokens = Tokens(fresh, cache_read, cache_write, output, reasoning) if with_tokens else None
        self.amounts, self.list_price, self.unpriced = amounts, list_price, unpriced
        self.some_without_cost, self.some_without_tokens = without_cost, without_tokens


def steps_of(sessions: list[Session]) -> tuple[Step, ...]:
    names = [session.name or ("Subagent" if session.subagent else "Session") for session in sessions]
    uses, numbers = Counter(names), Counter[str]()
    steps = []
    for session, name in zip(sessions, names, strict=True):
        numbers[name] += 1
        is_ours = session.subagent or not session.name  # A name that the user gave a step is shown as it is.
        tally = _Tally(session.usage)
        currency = next(iter(tally.amounts), None)
        model = session.model or (session.usage[-1].model if session.usage else None)
        lowered = any(caveat.lowers_cost for caveat in session.caveats)
        step = Step(
            name=f"{name} {numbers[name]}" if is_ours and uses[name] > 1 else name,
            stage=session.stage,
            agent=session.agent,
            model=model and _model_name(model),
            outcome=session.outcome,
            context=session.context,
            cost=None if currency is None else Cost(fsum(tally.amounts[currency]), currency),
            complete=not (lowered or tally.some_without_cost or len(tally.amounts) > 1),
            list_price=tally.list_price,
            tokens=tally.tokens,
            tool_calls=session.tool_calls,
            chunks=session.chunks,
            duration_ms=session.duration_ms,
        )
        steps.append(step)
    return tuple(steps)


def table_of(sessions: list[Session], caveats: list[Caveat]) -> Table:
    """`caveats` are those that apply to the whole. Stages and models are left for `merge_tables` to order."""
    usage: dict[str, dict[str, list[Usage]]] = defaultdict(lambda: defaultdict(list))
    bounds: dict[tuple[str, str | None], list[Totals]] = defaultdict(list)
    for session in sessions:
        by_model = usage[session.stage]
        for spent in session.usage:
            by_model[_model_name(spent.model)].append(spent)
        if session.caveats:
            for model in {None, *(_model_name(spent.model) for spent in session.usage)}:
                bounds[session.stage, model] += map(_bound, session.caveats)
    stages = []
    for stage, by_model in usage.items():
        rows = [_row(model, spent, bounds[stage, model]) for model, spent in by_model.items()]
        if not rows and bounds[stage, None]:
            rows = [ModelTotals(model=UNKNOWN_MODEL, **sum_of(bounds[stage, None]))]
        if rows:
            stages.append(Stage(stage=stage, models=tuple(rows), **sum_of([*rows, *bounds[stage, None]])))
    return Table(stages=tuple(stages), **sum_of([*stages, *map(_bound, caveats)]))


def _row(model: str, usages: list[Usage], bounds: list[Totals]) -> ModelTotals:
    tally = _Tally(usages)
    row = ModelTotals(
        model=model,
        prompt_tokens=tally.tokens.prompt if tally.tokens else None,
        output_tokens=tally.tokens.output if tally.tokens else None,
        **cost_fields(tally.amounts),
        complete=not tally.some_without_cost,
        tokens_complete=not tally.some_without_tokens,
        list_price=tally.list_price,
        unpriced=tally.unpriced,
    )
    return replace(row, **sum_of([row, *bounds]))


@lru_cache(maxsize=256)
def _model_name(model: str | None) -> str:
    """A local server may name a model by its file, and paths are not published."""
    return re.sub(r"\A(?:[~.]*|[A-Za-z]:)[/\\](?:.*[/\\](?=.))?", "", model or "") or UNKNOWN_MODEL


def _bound(caveat: Caveat) -> Totals:
    return lower_bound(cost=caveat.lowers_cost, tokens=caveat.lowers_tokens)
