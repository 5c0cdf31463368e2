"""What was spent, in pieces small enough for every grouping."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from runcost_action.count.cells import cells_of, is_spending
from runcost_action.count.overlap import Share
from runcost_action.load.reading import Reading
from runcost_action.report import Cell, Notice, Origin, Run
from runcost_action.spend.period import Calendar, Period
from runcost_action.spend.spending import PullRequestFacts

UNDATED = Notice(
    "undated", "Some runs have no date, as those published by run-cost 1.0 do. They are counted whatever the period."
)


class Expense(Struct, frozen=True, kw_only=True, gc=False):
    """What one run or session spent on one day. None is unknown."""

    cells: Sequence[Cell]  # By stage and model.
    run: Hashable = None  # Equal for the expenses of one run.
    day: date | None = None
    pull_request: int | None = None
    agent: str | None = None
    workflow: str | None = None
    project: str | None = None
    session: str | None = None


class Expenses(NamedTuple):
    items: list[Expense]
    notices: list[Notice]
    pull_requests: Mapping[int, PullRequestFacts] = {}
    period: Period = Period()
    reading: Reading | None = None  # What they were counted from, if that is files.

    def within(self, period: Period) -> "Expenses":
        """An undated expense stays, since it may belong to any period."""
        if not any(period):
            return self
        items = [item for item in self.items if item.day is None or period.holds(item.day)]
        notices = list(self.notices)
        if any(item.day is None and any(map(is_spending, item.cells)) for item in items):
            notices.append(UNDATED)
        return self._replace(items=items, notices=notices, period=period)


def expense_of(run: Run, cells: Sequence[Cell], day: date | None) -> Expense:
    """The expense of a run that is known by its record."""
    origin = run.origin or Origin()
    return Expense(
        cells=cells,
        run=id(run),
        day=day,
        pull_request=origin.pull_request,
        agent=" + ".join(run.agents) or None,
        workflow=origin.workflow,
        project=origin.repository,
    )


def of_shares(shares: Sequence[Share], pull_requests: Sequence[int | None]) -> list[Expense]:
    """Records are dated by their start. `pull_requests` has the one that each share is put down to."""
    calendar = Calendar()
    expenses = []
    for number, (share, pull_request) in enumerate(zip(shares, pull_requests, strict=True)):
        expense = expense_of(share.run, cells_of(share.own), calendar.day_of(share.run.started_at))
        expenses.append(replace(expense, run=number, pull_request=pull_request))
    return expenses
