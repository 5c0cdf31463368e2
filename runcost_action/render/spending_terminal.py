"""Spending as a table with bars, for a terminal or a pipe."""

from collections.abc import Sequence
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from runcost_action.count.budget import Verdict
from runcost_action.render import figures
from runcost_action.render import spending as spending_text
from runcost_action.render.terminal import (
    MOST_ROWS,
    ROOMY_WIDTH,
    console_for,
    new_table,
    print_remarks,
    text_cell,
    with_whole_numbers,
)
from runcost_action.spend.spending import Spending

_TITLE_WIDTH = 40


def render_spending(spending: Spending, verdict: Verdict, stream: TextIO) -> str:
    console = console_for(stream)
    with console.capture() as captured:
        console.print(Text(spending_text.title(spending), style="bold"), end="\n\n")
        console.print(with_whole_numbers(_groups(spending, console), console))
        if spending.states:
            headings, *states = spending_text.state_rows(spending)
            table = new_table(headings, names=1)
            for cells in states:
                table.add_row(*map(text_cell, cells))
            console.print("", with_whole_numbers(table, console))
        print_remarks(console, verdict, [], spending.notices)
    return captured.get()


def _groups(spending: Spending, console: Console) -> Table:
    """A narrow terminal gets no token counts, which leaves room for the names and the bars."""
    names = spending_text.name_headings(spending)
    is_roomy = console.width >= (ROOMY_WIDTH + _TITLE_WIDTH if len(names) > 1 else ROOMY_WIDTH)

    def fitting(cells: Sequence[str]) -> Sequence[str]:
        return cells if is_roomy else (cells[0], cells[-1])

    table = new_table([*names, *fitting(spending_text.FIGURE_HEADINGS)], names=len(names))
    table.add_column(no_wrap=True)
    for row in spending_text.rows_of(spending, MOST_ROWS):
        about = [""] * (len(names) - 1)
        if row.group and row.group.state:
            about = [row.group.state, figures.short_name(row.group.title or "", _TITLE_WIDTH)]
        bar = spending_text.bar(row.size)
        if console.options.ascii_only:
            bar = "#" * len(bar)
        table.add_row(*map(text_cell, [row.name, *about, *fitting(row.figures)]), Text(bar, style="blue"))
    table.add_section()
    total = fitting(spending_text.figures_of(spending, spending.runs, spending))
    table.add_row(*map(text_cell, ["Total", *[""] * (len(names) - 1), *total]), style="bold")
    return table
