"""Saved reports: ours, and the `runCostReport` in Patchmill's state file. Nothing in one is taken on trust."""

import math
from collections.abc import Sequence
from typing import TypeVar

import msgspec
from msgspec import UNSET
from msgspec.structs import asdict, replace

from runcost_action.count.sums import merge_tables, sum_of
from runcost_action.errors import InputError
from runcost_action.files.lines import JSON_FAULTS
from runcost_action.files.listing import LogFile
from runcost_action.report import USD, Cost, Report, Table, Totals

_T = TypeVar("_T", bound=Totals)
_TableT = TypeVar("_TableT", bound=Table)
_TOLERANCE = 1e-9
_MOST_STEPS_INDENTED = 2000  # No one reads a longer report, and indenting doubles its size.


class _Versioned(msgspec.Struct):
    version: int = 1


def load_report(name: str, text: bytes) -> Report:
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) not in (1, 2):
            raise InputError(f"{name} is a report of format version {version}.", "Use a newer run-cost to read it.")
        report = _checked_table(msgspec.json.decode(text, type=Report))
        runs = tuple(map(_with_costs, report.runs))
        if runs:
            _check_sum(report, runs)
        latest = report.latest and _checked_table(report.latest)
    except (*JSON_FAULTS, ValueError, OverflowError) as error:
        raise InputError(
            f"The saved report in {name} is not valid: {error}.", "Report from the logs instead."
        ) from error
    return replace(report, runs=runs, latest=latest, checkpoints=UNSET)


def load_reports(files: list[tuple[LogFile, bytes]]) -> Report:
    """Several saved reports, as from a matrix, as one."""
    reports = list(dict.fromkeys(load_report(file.name, text) for file, text in files))
    if len(reports) == 1:
        return reports[0]
    identities = [run.id or run.fingerprint for report in reports for run in report.runs]
    if len(set(identities)) < len(identities) or not all(report.runs and not report.latest for report in reports):
        raise InputError("The input holds saved reports that may cover the same run.", "Pass only one of them.")
    return Report(
        **asdict(merge_tables(reports, [])),
        agents=tuple(sorted({agent for report in reports for agent in report.agents})),
        notices=tuple(dict.fromkeys(notice for report in reports for notice in report.notices)),
        steps=tuple(step for report in reports for step in report.steps),
        runs=tuple(run for report in reports for run in report.runs),
    )


def dump_report(report: Report) -> bytes:
    if len(report.steps) > _MOST_STEPS_INDENTED:
        return msgspec.json.Encoder().encode_lines([report])
    return _indented(report)


def report_schema() -> bytes:
    return _indented({"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)})


def _indented(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def _checked_table(table: _TableT) -> _TableT:
    if not table.stages or not all(stage.models for stage in table.stages):
        raise ValueError("it has no rows")
    stages = []
    for stage in table.stages:
        models = tuple(map(_with_costs, stage.models))
        stages.append(_check_sum(replace(_with_costs(stage), models=models), models))
    return _check_sum(replace(_with_costs(table), stages=tuple(stages)), stages)


def _with_costs(totals: _T) -> _T:
    """Patchmill writes only the USD amount."""
    usd = totals.estimated_cost_usd
    if not totals.costs and usd is not None:
        return replace(totals, costs=(Cost(usd, USD),), unpriced=not usd and bool(totals.prompt_tokens))
    if usd != next((cost.amount for cost in totals.costs if cost.currency == USD), None):
        raise ValueError("a USD amount differs from its list of costs")
    return totals


def _check_sum(totals: _T, parts: Sequence[Totals]) -> _T:
    """Returns `totals`, flagged with whatever its parts are."""
    due = Totals(**sum_of(parts))
    amounts, due_amounts = ({cost.currency: cost.amount for cost in side.costs} for side in (totals, due))
    if (
        (totals.prompt_tokens, totals.output_tokens) != (due.prompt_tokens, due.output_tokens)
        or sorted(cost.currency for cost in totals.costs) != sorted(due_amounts)
        or not all(math.isclose(amounts[key], due_amounts[key], rel_tol=1e-15, abs_tol=_TOLERANCE) for key in amounts)
    ):
        raise ValueError("a total differs from the sum of its rows")
    flags = sum_of([totals, due])
    return replace(totals, **{key: flags[key] for key in ("complete", "tokens_complete", "list_price", "unpriced")})
