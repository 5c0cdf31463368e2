"""The budget's verdict as a sentence."""

from collections.abc import Callable

from runcost_action.count.budget import Check, Verdict
from runcost_action.render import figures
from runcost_action.report import USD, Cost
from runcost_action.stages import stage_label

_MOST_CHECKS = 20


def budget_lines(verdict: Verdict, name: Callable[[str], str] = figures.short_name, bold: str = "") -> list[str]:
    """One line: the checks that decide the verdict."""
    checks = [check for check in verdict.checks if check.standing == verdict.standing] or verdict.checks
    lead = {"over": "Over budget", "within": "Within budget", "unknown": "Budget not confirmed"}[verdict.standing]
    total = "pull request total" if verdict.whole_pull_request else "total"
    details = "; ".join(_comparison(check, total, name) for check in checks[:_MOST_CHECKS])
    return [f"{bold}{lead}:{bold} {details}."] if checks else []


def _comparison(check: Check, total: str, name: Callable[[str], str]) -> str:
    subject = total if check.stage is None else name(stage_label(check.stage))
    limit = figures.money(Cost(check.limit, USD), 2 if round(check.limit, 2) == check.limit else 4)
    usd = check.spent.estimated_cost_usd
    if not usd and check.standing == "unknown":
        return f"{subject} unknown of {limit}"
    at_least = "at least " if check.standing == "unknown" or not check.spent.complete else ""
    return f"{subject} {at_least}{'~' * check.spent.list_price}{figures.money(Cost(usd or 0, USD))} of {limit}"
