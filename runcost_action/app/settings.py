"""The action's inputs and the CLI's flags, checked once."""

from collections.abc import Mapping
from typing import get_args

from msgspec import Struct

from runcost_action.count.accounts import Accounts
from runcost_action.count.api import Scope, count
from runcost_action.count.budget import Budget, Verdict, judge, parse_budget
from runcost_action.errors import SettingError
from runcost_action.load.reading import Reading
from runcost_action.report import Report, Totals
from runcost_action.runs.choosing import Selection

DEFAULTS = {
    "artifact": "patchmill-sessions",
    "path": "",
    "run-id": "",
    "pr": "",
    "token": "",
    "agent-run": "",
    "scope": "run",
    "allow-partial": "false",
    "estimate-missing-cost": "false",
    "budget": "",
    "fail-on": "never",
    "title": "Patchmill run cost",
    "html": "false",
    "dry-run": "false",
}
FAIL_ON = ("never", "error", "budget", "any")


class Settings(Struct, frozen=True, kw_only=True):
    paths: tuple[str, ...]
    artifact: str
    run_id: str
    pr: str
    agent_run: str
    whole_pull_request: bool
    allow_partial: bool
    estimate_missing_cost: bool
    budget: Budget
    title: str
    html: bool
    dry_run: bool

    def count(self, reading: Reading) -> Accounts:
        return count(reading, allow_partial=self.allow_partial, estimate_missing_cost=self.estimate_missing_cost)

    def total(self, report: Report) -> Totals:
        """What the outputs and the total budget are about, before any runs listed in the description are added."""
        return report if self.whole_pull_request else report.latest or report

    def judge(self, report: Report, total: Totals | None = None) -> Verdict:
        verdict = judge(self.budget, total or self.total(report), report.latest or report)
        return verdict._replace(whole_pull_request=self.whole_pull_request)

    def selection(self, pull_request: tuple[str, int] | None = None) -> Selection:
        return Selection(
            agent_run=self.agent_run, pull_request=pull_request, whole_pull_request=self.whole_pull_request
        )


def parse_settings(given: Mapping[str, str], paths: list[str]) -> Settings:
    """`given` is by input name. An empty value means the default."""
    values = {name: given.get(name, "").strip() or default for name, default in DEFAULTS.items()}

    def flag(name: str) -> bool:
        return one_of(name, values[name], ("true", "false")) == "true"

    return Settings(
        paths=tuple(dict.fromkeys(paths)),
        artifact=values["artifact"],
        run_id=values["run-id"],
        pr=values["pr"],
        agent_run=values["agent-run"],
        whole_pull_request=one_of("scope", values["scope"], get_args(Scope)) == "pull-request",
        allow_partial=flag("allow-partial"),
        estimate_missing_cost=flag("estimate-missing-cost"),
        budget=parse_budget(values["budget"]),
        title=values["title"],
        html=flag("html"),
        dry_run=flag("dry-run"),
    )


def one_of(name: str, value: str, allowed: tuple[str, ...]) -> str:
    word = value.strip().lower().replace("_", "-").replace(" ", "-")
    if word not in allowed:
        raise SettingError(f"`{name}` cannot be {value[:40]!r}.", f"Set it to one of: {', '.join(allowed)}.")
    return word
