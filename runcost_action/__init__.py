"""Tokens and cost of a coding agent's run, by stage and model."""

from runcost_action.errors import RunCostError
from runcost_action.model import Context, Cost, ModelTotals, Notice, Report, Run, Stage, Step, Table, Tokens, Totals
from runcost_action.summary import summarize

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
