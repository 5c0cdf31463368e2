"""Sums. Unknown stays unknown, currencies stay apart, and no result depends on the order of its parts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum
from typing import Any

from runcost_action.report import USD, Cost, ModelTotals, Stage, Table, Totals
from runcost_action.stages import in_order, lexical

UNKNOWN_MODEL = "Unknown model"


def sum_of(parts: Sequence[Totals]) -> dict[str, Any]:
    """The fields of a `Totals` that adds up `parts`."""
    return {
        "prompt_tokens": sum_known([part.prompt_tokens for part in parts]),
        "output_tokens": sum_known([part.output_tokens for part in parts]),
        **cost_fields(_grouped((cost.currency, cost.amount) for part in parts for cost in part.costs)),
        "complete": all(part.complete for part in parts),
        "tokens_complete": all(part.tokens_complete for part in parts),
        "list_price": any(part.list_price for part in parts),
        "unpriced": any(part.unpriced for part in parts),
    }


def cost_fields(amounts: dict[str, list[float]]) -> dict[str, Any]:
    """One sum for each currency, USD first."""
    currencies = sorted(amounts, key=lambda currency: (currency != USD, currency))
    costs = tuple(Cost(fsum(amounts[currency]), currency) for currency in currencies)
    return {"costs": costs, "estimated_cost_usd": costs[0].amount if USD in amounts else None}


def lower_bound(*, cost: bool, tokens: bool) -> Totals:
    """A part that adds nothing to a sum but marks it as a lower bound."""
    return Totals(
        prompt_tokens=None, output_tokens=None, estimated_cost_usd=None, complete=not cost, tokens_complete=not tokens
    )


def merge_tables(tables: Sequence[Table], as_run: list[str]) -> Table:
    by_name = _grouped((stage.stage, stage) for table in tables for stage in table.stages)
    stages = []
    for name in in_order(set(by_name), as_run):
        rows = _grouped((row.model, row) for stage in by_name[name] for row in stage.models)
        models = tuple(ModelTotals(model=model, **sum_of(rows[model])) for model in sorted(rows, key=lexical))
        stages.append(Stage(stage=name, models=models, **sum_of(by_name[name])))
    return Table(stages=tuple(stages), **sum_of(tables))


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def sum_known(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
