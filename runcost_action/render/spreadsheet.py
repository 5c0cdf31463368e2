"""The report as CSV: unrounded amounts, empty cells for what was not recorded, and no total row to sum twice."""

import csv
import io
from collections.abc import Iterator, Sequence

from runcost_action.render.figures import printable
from runcost_action.report import Context, Cost, Report

_COST_COLUMNS = ("cost", "currency", "complete", "list_price")


def render_csv(report: Report, *, steps: bool) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (_step_rows if steps else _model_rows)(report))
    content = text.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig")  # Excel reads UTF-8 only after a BOM.


def _model_rows(report: Report) -> Iterator[Sequence[object]]:
    yield "stage", "model", "prompt_tokens", "output_tokens", *_COST_COLUMNS
    for stage in report.stages:
        for row in stage.models:
            tokens = row.prompt_tokens, row.output_tokens
            for cost in row.costs or [None]:
                yield stage.stage, row.model, *tokens, *_cost(cost), row.complete and report.complete, row.list_price
                tokens = None, None  # A second currency's row must not repeat them.


def _step_rows(report: Report) -> Iterator[Sequence[object]]:
    names = "step", "stage", "agent", "model", "outcome"
    yield *names, "tool_calls", "context_used", "context_size", "prompt_tokens", "output_tokens", *_COST_COLUMNS
    for step in report.steps:
        tokens = (step.tokens.prompt, step.tokens.output) if step.tokens else (None, None)
        figures = step.tool_calls, *_context(step.context), *tokens, *_cost(step.cost), step.complete, step.list_price
        yield step.name, step.stage, step.agent, step.model, step.outcome, *figures


def _cost(cost: Cost | None) -> tuple[object, object]:
    return (cost.amount, cost.currency) if cost else (None, None)


def _context(context: Context | None) -> tuple[object, object]:
    return (context.used, context.size) if context else (None, None)


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text  # Those would start a formula.
    return str(value).lower() if isinstance(value, bool) else value
