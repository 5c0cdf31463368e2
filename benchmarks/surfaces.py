"""Each agent's logs through each way of reading them, small and large."""

import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.agent_logs import SESSIONS
from benchmarks.timing import RUN_COST, holds, medians, ms, print_head, print_row, run
from benchmarks.trees import Tree, write_tree
from runcost_action.count.api import count
from runcost_action.files.listing import Source
from runcost_action.page.live import LivePage
from runcost_action.runs.choosing import Selection

_API = "import sys, runcost_action; print(runcost_action.summarize(sys.argv[1]).prompt_tokens)"


def surfaces(folder: Path, megabytes: float, seed: int, repeats: int) -> None:
    print_head(
        "Every agent and surface", "Input", "`--format json`", "`summarize()`", "`--format html`", "`view` refresh"
    )
    for kind in ("typical", *SESSIONS):
        for size in (5, megabytes):
            tree = write_tree(folder, kind, size, seed)
            report, shown = [*RUN_COST, "report", tree.path, "--format"], holds(f"{tree.prompt_tokens:,}")
            seconds = medians(
                repeats,
                (partial(run, [*report, "json"]), tree.check),
                (partial(run, [sys.executable, "-c", _API, tree.path]), holds(str(tree.prompt_tokens))),
                (partial(run, [*report, "html"]), shown),
            )
            seconds += medians(repeats, (partial(_refresh, _live_page(tree), next(tree.path.rglob("*.*json*"))), shown))
            print_row(f"{size:g} MB, {'Pi' if kind == 'typical' else kind}", *map(ms, seconds))
            shutil.rmtree(tree.path)


def _live_page(tree: Tree) -> LivePage:
    count_all = partial(count, allow_partial=False, estimate_missing_cost=True)
    return LivePage([Source(str(tree.path))], Selection(), count_all, "")


def _refresh(page: LivePage, log: Path) -> bytes:
    with log.open("ab") as stream:
        stream.write(b"\n")
    return page.snapshot()[0]
