"""From sessions whose usage is counted once to steps and a table. Each response is visited once, here."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from math import fsum
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from runcost_action.agents.shared.session import Caveat, Session, Usage
from runcost_action.count.sums import UNKNOWN_MODEL, cost_fields, lower_bound, sum_known, sum_of
from runcost_action.report import Cost, ModelTotals, Run, Stage, Step, Table, Tokens, Totals

_T = TypeVar("_T", bound=Totals)


class Tally(Struct, gc=False):
    """The sum of some usage."""

    model: str
    tokens: Tokens | None
    amounts: tuple[tuple[str, list[float]], ...]  # By currency. They are added last, so that nothing is rounded twice.
    list_price: bool
    unpriced: bool
    lacks_cost: bool
    lacks_tokens: bool


class Tallied(Struct, gc=False):
    session: Session
    by_model: list[Tally]


class Part(Struct):
    """One run's share."""

    table: Table
    run: Run
    is_latest: bool


def tally_session(session: Session) -> Tallied:
    usages = session.usage
    if len({usage.model for usage in usages}) == 1:
        return Tallied(session, [_tally(_model_name(usages[0].model), usages)])
    by_model = defaultdict(list)
    for usage in usages:
        by_model[_model_name(usage.model)].append(usage)
    return Tallied(session, [_tally(model, spent) for model, spent in by_model.items()])


def steps_of(tallied: list[Tallied]) -> tuple[Step, ...]:
    names = [entry.session.name or ("Subagent" if entry.session.subagent else "Session") for entry in tallied]
    uses, numbers, steps = Counter(names), dict.fromkeys(names, 0), []
    for entry, name in zip(tallied, names, strict=True):
        session, tally = entry.session, _merge(entry.by_model)
        numbers[name] += 1
        is_ours = session.subagent or not session.name  # A name that the user gave a step is shown as it is.
        model = session.model or (session.usage[-1].model if session.usage else None)
        lowered = session.caveats and any(caveat.lowers_cost for caveat in session.caveats)
        step = Step(
            name=f"{name} {numbers[name]}" if is_ours and uses[name] > 1 else name,
            stage=session.stage,
            agent=session.agent,
            model=model and _model_name(model),
            outcome=session.outcome,
            context=session.context,
            cost=Cost(fsum(tally.amounts[0][1]), tally.amounts[0][0]) if tally.amounts else None,
            complete=not (lowered or tally.lacks_cost or len(tally.amounts) > 1),
            list_price=tally.list_price,
            tokens=tally.tokens,
            tool_calls=session.tool_calls,
            chunks=session.chunks,
            duration_ms=session.duration_ms,
        )
        steps.append(step)
    return tuple(steps)


def table_of(tallied: list[Tallied], caveats: list[Caveat]) -> Table:
    """`caveats` are those that apply to the whole. Stages and models are left for `merge_tables` to order."""
    tallies: dict[str, dict[str, list[Tally]]] = defaultdict(lambda: defaultdict(list))
    applying: dict[tuple[str, str | None], set[Caveat]] = defaultdict(set)
    for entry in tallied:
        session, of_stage = entry.session, tallies[entry.session.stage]
        for tally in entry.by_model:
            of_stage[tally.model].append(tally)
        for row in (None, *(tally.model for tally in entry.by_model)) if session.caveats else ():
            applying[session.stage, row].update(session.caveats)
    stages = []
    for stage, of_stage in tallies.items():
        rows = [_row(model, _merge(parts), applying[stage, model]) for model, parts in of_stage.items()]
        bounds = [*map(_bound, applying[stage, None])]
        if bounds and not rows:
            rows = [ModelTotals(model=UNKNOWN_MODEL, **sum_of(bounds))]
        if rows:
            stages.append(Stage(stage=stage, models=tuple(rows), **sum_of([*rows, *bounds])))
    return Table(stages=tuple(stages), **sum_of([*stages, *map(_bound, caveats)]))


def _tally(model: str, usages: list[Usage]) -> Tally:
    fresh = cache_read = cache_write = output = without_tokens = 0
    reasoning = None
    lacks_cost = list_price = unpriced = False
    amounts: dict[str, list[float]] = defaultdict(list)
    for usage in usages:
        fresh += usage.input
        cache_read += usage.cache_read
        cache_write += usage.cache_write
        output += usage.output
        if usage.reasoning is not None:
            reasoning = (reasoning or 0) + usage.reasoning
        if not usage.has_tokens:
            without_tokens += 1
        if usage.cost is None:
            lacks_cost = True
            continue
        amounts[usage.currency].append(usage.cost)
        if usage.list_price:
            list_price = True
        elif not usage.cost and (usage.input or usage.output or usage.cache_read or usage.cache_write):
            unpriced = True
    tokens = Tokens(fresh, cache_read, cache_write, output, reasoning) if without_tokens < len(usages) else None
    return Tally(model, tokens, (*amounts.items(),), list_price, unpriced, lacks_cost, without_tokens > 0)


def _merge(tallies: list[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    counted = [astuple(tally.tokens) for tally in tallies if tally.tokens]
    amounts: dict[str, list[float]] = defaultdict(list)
    for tally in tallies:
        for currency, costs in tally.amounts:
            amounts[currency] += costs
    return Tally(
        "",
        Tokens(*map(sum_known, zip(*counted, strict=True))) if counted else None,  # type: ignore[arg-type]
        (*amounts.items(),),
        any(tally.list_price for tally in tallies),
        any(tally.unpriced for tally in tallies),
        any(tally.lacks_cost for tally in tallies),
        any(tally.lacks_tokens for tally in tallies),
    )


def _row(model: str, tally: Tally, caveats: set[Caveat]) -> ModelTotals:
    row = ModelTotals(
        model=model,
        prompt_tokens=tally.tokens.prompt if tally.tokens else None,
        output_tokens=tally.tokens.output if tally.tokens else None,
        **cost_fields(dict(tally.amounts)),
        complete=not tally.lacks_cost,
        tokens_complete=not tally.lacks_tokens,
        list_price=tally.list_price,
        unpriced=tally.unpriced,
    )
    return bounded(row, caveats)


def bounded(totals: _T, caveats: Iterable[Caveat]) -> _T:
    """The same figures, marked as lower bounds where a caveat makes them so."""
    return replace(totals, **sum_of([totals, *map(_bound, caveats)]))


@lru_cache(maxsize=256)
def _model_name(model: str | None) -> str:
    """A model may be named by its file, or by an ARN with an account's number. Only the last part is published."""
    return re.sub(r"\A(?:[~.]*|[A-Za-z]:|arn:[^/]*)[/\\](?:.*[/\\](?=.))?", "", model or "") or UNKNOWN_MODEL


def _bound(caveat: Caveat) -> Totals:
    return lower_bound(cost=caveat.lowers_cost, tokens=caveat.lowers_tokens)
