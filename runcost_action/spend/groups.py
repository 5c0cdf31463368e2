"""From expenses to groups."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache

from msgspec.structs import asdict, replace

from runcost_action.count.cells import NO_STAGE, totals_in
from runcost_action.count.notices import LIST_PRICE
from runcost_action.count.sums import UNKNOWN_MODEL, add_up, totals_of
from runcost_action.report import USD, Cell, Cost, Notice, Totals
from runcost_action.spend.expenses import Expense, Expenses
from runcost_action.spend.spending import Group, Grouping, Spending, State, StateTotals

DATE_FORMATS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
_STATES: tuple[State, ...] = ("merged", "closed", "open", "unknown", "none")
_NOTHING = totals_of(prompt_tokens=0, output_tokens=0, costs=[Cost(0.0, USD)])


def group(expenses: Expenses, by: Grouping) -> Spending:
    """Dates come in order, and other keys with the costliest first. What is unknown comes last."""
    cells: dict[str | None, list[Cell]] = defaultdict(list)
    runs: dict[str | None, set[Hashable]] = defaultdict(set)
    for key, run, of_key in _keyed(expenses.items, by):
        cells[key] += of_key
        if any(map(_has_figures, of_key)):
            runs[key].add(run)
    # A key with no figures, such as that of an unreadable record, only marks the total.
    groups = [Group(key=key, runs=len(runs[key]), **asdict(totals_in(cells[key]))) for key in runs]
    groups.sort(key=lambda each: (each.key is None, each.key) if by in DATE_FORMATS else _costliest_first(each))
    if by == "pr":
        groups = [_described(each, expenses) for each in groups]
    totals = totals_in([cell for of_key in cells.values() for cell in of_key]) if cells else _NOTHING
    return Spending(
        by=by,
        since=expenses.period.since,
        until=expenses.period.until,
        runs=len(set().union(*runs.values())),
        groups=tuple(groups),
        states=_by_state(groups) if by == "pr" else (),
        notices=tuple(dict.fromkeys([*expenses.notices, *_on_marks(totals, expenses)])),
        **asdict(totals),
    )


def _on_marks(totals: Totals, expenses: Expenses) -> Iterator[Notice]:
    """Logs bring notices of their own. A repository's records keep only the marks."""
    if expenses.reading is None and totals.list_price:
        yield Notice(LIST_PRICE.code, LIST_PRICE.message)
    if expenses.reading is None and not totals.complete:
        yield Notice("lower-bound", "Figures marked ≥ or — hold runs that may have spent more than their logs show.")


def _keyed(expenses: Iterable[Expense], by: Grouping) -> Iterator[tuple[str | None, Hashable, Sequence[Cell]]]:
    if by in ("model", "stage"):
        unknown = UNKNOWN_MODEL if by == "model" else NO_STAGE
        for expense in expenses:
            for cell in expense.cells:
                key = cell.model if by == "model" else cell.stage
                yield (None if key == unknown else key), expense.run, (cell,)
    else:
        key_of = _key_function(by)
        for expense in expenses:
            yield key_of(expense), expense.run, expense.cells


def _key_function(by: Grouping) -> Callable[[Expense], str | None]:
    if by in DATE_FORMATS:
        name_of = cache(lambda day: day.strftime(DATE_FORMATS[by]))
        return lambda expense: name_of(expense.day) if expense.day else None
    if by == "pr":
        return lambda expense: str(expense.pull_request) if expense.pull_request else None
    return lambda expense: getattr(expense, by)


def _has_figures(cell: Cell) -> bool:
    return cell.prompt_tokens is not None or cell.output_tokens is not None or cell.cost is not None


def _costliest_first(each: Group) -> tuple[bool, float, int, str]:
    return each.key is None, -(each.estimated_cost_usd or 0), -(each.prompt_tokens or 0), each.key or ""


def _described(each: Group, expenses: Expenses) -> Group:
    facts = expenses.pull_requests.get(int(each.key)) if each.key else None
    return replace(each, title=facts.title, url=facts.url, state=facts.state) if facts else each


def _by_state(groups: list[Group]) -> tuple[StateTotals, ...]:
    members = defaultdict(list)
    for each in groups:
        members[each.state or ("unknown" if each.key else "none")].append(each)
    states = []
    for state in _STATES:
        if state in members:
            totals = add_up(members[state])
            count = sum(each.key is not None for each in members[state])
            states.append(
                StateTotals(
                    state=state,
                    pull_requests=count,
                    runs=sum(each.runs for each in members[state]),
                    cost_per_pull_request_usd=per_pull_request(totals, count),
                    **asdict(totals),
                )
            )
    return tuple(states)


def per_pull_request(totals: Totals, count: int) -> float | None:
    return totals.estimated_cost_usd / count if count and totals.estimated_cost_usd is not None else None
