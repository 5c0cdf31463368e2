"""Tokens and cost of a coding agent's run, by stage and model."""

from typing import TYPE_CHECKING

from runcost_action.errors import RunCostError
from runcost_action.report import Context, Cost, ModelTotals, Notice, Report, Run, Stage, Step, Table, Tokens, Totals

if TYPE_CHECKING:
    from runcost_action.count.api import summarize
else:

    def __getattr__(name: str) -> object:
        """`summarize` is imported on first use, so that a worker process starts without it."""
        if name != "summarize":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from runcost_action.count.api import summarize

        return summarize


__version__ = "1.0.0"
__all__ = [
    "Context",
    "Cost",
    "ModelTotals",
    "Notice",
    "Report",
    "Run",
    "RunCostError",
    "Stage",
    "Step",
    "Table",
    "Tokens",
    "Totals",
    "summarize",
]
