"""The report as tables for a terminal or a pipe."""

from collections.abc import Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from runcost_action.count.budget import Verdict
from runcost_action.render import figures, rows
from runcost_action.render.drivers import driver_sentences
from runcost_action.render.flags import with_flags
from runcost_action.render.verdict import budget_lines
from runcost_action.report import Notice, Report

_UNLIMITED_WIDTH = 1000
ROOMY_WIDTH = 90
MOST_ROWS = 1000  # Laying out a row takes about 0.4 ms.
_COLUMN_GAP, _NARROWEST_CELL = 2, 2
_SHORT_HEADINGS = ("Stage", "Model", "Prompt", "Output", "Cost")
_ROW_STYLES = {"subtotal": "italic", "total": "bold"}
_BUDGET_STYLES = {"over": "bold red", "within": "green", "unknown": "yellow"}


def render_tables(report: Report, title: str, verdict: Verdict, stream: TextIO, *, steps: bool) -> str:
    """The text for `stream`, in the width, colours and characters that it can show."""
    console = console_for(stream)
    with console.capture() as captured:
        _print(console, report, title, verdict, steps=steps)
    return captured.get()


def console_for(stream: TextIO) -> Console:
    return Console(file=stream, width=None if stream.isatty() else _UNLIMITED_WIDTH, highlight=False)


def _print(console: Console, report: Report, title: str, verdict: Verdict, *, steps: bool) -> None:
    table = new_table(rows.headings(report) if console.width >= ROOMY_WIDTH else _SHORT_HEADINGS, names=2)
    for row in rows.table_rows(report):
        if row.kind == "total":
            table.add_section()
        stage = f"{row.stage} subtotal" if row.kind == "subtotal" else row.stage
        table.add_row(*map(text_cell, (stage, *row[2:])), style=_ROW_STYLES.get(row.kind))
    console.print(Text(figures.printable(title), style="bold"), end="\n\n")
    console.print(with_whole_numbers(table, console))
    if steps and report.steps:
        table = new_table(rows.step_headings(None), names=rows.STEP_TEXT_COLUMNS)
        for step in rows.costliest_steps(report.steps, MOST_ROWS):
            table.add_row(*map(text_cell, rows.step_cells(step, None)))
        console.print("", with_whole_numbers(table, console))
        if len(report.steps) > MOST_ROWS:
            console.print(f"These are the {MOST_ROWS:,} costliest of {len(report.steps):,} steps. CSV has them all.")
    print_remarks(console, verdict, driver_sentences(report), report.notices)


def print_remarks(console: Console, verdict: Verdict, sentences: list[str], notices: Sequence[Notice]) -> None:
    remarks = [Text(line, style=_BUDGET_STYLES[verdict.standing]) for line in budget_lines(verdict)]
    remarks += map(Text, sentences)
    for notice in notices:
        remarks.append(Text.assemble(("Note: ", "yellow"), figures.printable(with_flags(notice.message))))
    if remarks:
        console.print("", *remarks, sep="\n")


def new_table(headings: Sequence[str], names: int) -> Table:
    # Cells fold and are never cut: a number that lost its end would be a wrong number.
    columns = (
        Column(text, justify="left" if index < names else "right", overflow="fold")
        for index, text in enumerate(headings)
    )
    return Table(
        *columns, box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True, border_style="dim"
    )


def with_whole_numbers(table: Table, console: Console) -> Table:
    """Makes names fold before numbers do. rich cuts a column that cannot fold, so each must be known to fit."""
    spare = console.width - (_NARROWEST_CELL + _COLUMN_GAP) * len(table.columns)
    for column in reversed(table.columns):
        if column.justify == "right" or column.no_wrap:
            spare -= max(len(str(cell)) for cell in (column.header, *column.cells)) - _NARROWEST_CELL
            column.no_wrap |= spare >= 0
    return table


def text_cell(text: str) -> Text:
    return Text(figures.short_name(text))
