"""A description with the report in it, as detailed as the forge's length limit allows."""

from runcost_action.count.budget import Verdict
from runcost_action.count.sums import sum_of
from runcost_action.errors import DescriptionError
from runcost_action.publish import run_list
from runcost_action.publish.description import read_region, splice
from runcost_action.publish.options import Options, measured, verdict_on
from runcost_action.render.block import render_block
from runcost_action.render.markers import BLOCK, HISTORY
from runcost_action.render.rows import Detail
from runcost_action.report import Report, Run, Totals

_FALLBACKS = (
    (Detail.MODELS, run_list.MOST_ROWS),
    (Detail.MODELS, 10),
    (Detail.STAGES, 10),
    (Detail.TOTAL, 1),
)


class Revision:
    """Is applied to each fresh read of the description. `total` and `verdict` then include the runs listed there."""

    def __init__(self, report: Report, options: Options, run_url: str | None = None) -> None:
        self._report, self._options = report, options
        runs = report.runs or (Run(**sum_of([report])),)
        self._own_rows = [run_list.row_for(run, run_url) for run in runs] if options.whole_pull_request else []
        self.rows: list[run_list.Row] = []

    @property
    def total(self) -> Totals:
        return run_list.total(self.rows) if self.rows else measured(self._options, self._report)

    @property
    def verdict(self) -> Verdict:
        return verdict_on(self._options, self._report, self.total)

    def apply(self, body: str, limit: float = float("inf")) -> str:
        if self._own_rows:
            listed = run_list.restore(run_list.parse(read_region(body, HISTORY)), self.rows)
            self.rows = run_list.merge(listed, self._own_rows)
        for detail, most_rows in _FALLBACKS:
            revised = splice(body, BLOCK, render_block(self._report, self._options.title, self.verdict, detail))
            if self.rows:
                revised = splice(revised, HISTORY, run_list.render(run_list.fold(self.rows, most_rows)))
            if len(revised) <= limit:
                return revised
        raise DescriptionError(
            f"The description has no room for the run's cost within the forge's limit of {limit:,} characters.",
            "Shorten the description and run this again.",
        )
