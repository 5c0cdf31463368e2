"""How far publishing got."""

from typing import Literal

from msgspec import Struct, field

from runcost_action.count.budget import Verdict
from runcost_action.errors import RunCostError
from runcost_action.report import Totals

Status = Literal["updated", "unchanged", "skipped", "dry-run", "failed"]


class Publication(Struct, kw_only=True):
    """Filled in as the work goes on, so that a failure keeps whatever came before it."""

    status: Status = "failed"
    total: Totals | None = None  # What `scope` chose.
    run_total: Totals | None = None
    pull_request_total: Totals | None = None
    verdict: Verdict | None = None
    pr_url: str = ""
    errors: list[RunCostError] = field(default_factory=list)
