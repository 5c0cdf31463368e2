"""run-cost and ccusage on the same trees, each with its default settings, so both put a price on every response."""

import platform
import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.pi_logs import SHAPES
from benchmarks.timing import RUN_COST, Command, Plan, holds, medians, ms, peak_megabytes, print_head, print_row, run
from benchmarks.trees import Tree, write_tree

CCUSAGE_VERSION = "20.0.24"
_VALIDATE = Path(__file__).with_name("validate_only.py")
HEADINGS = "Input", "`report`", "`session`", "Speed", "`spend`", "`daily`", "Speed", "Limit", "Our peak", "Their peak"


def compare(plan: Plan) -> None:
    ccusage = install_ccusage(plan.folder)
    print_head("Against ccusage", *HEADINGS)
    for kind, megabytes in [*((kind, plan.megabytes) for kind in ("claude", "codex", *SHAPES)), ("typical", 5)]:
        tree = write_tree(plan.folder, kind, megabytes, plan.seed)
        agent, shape = ("pi", f" {kind}") if kind in SHAPES else (kind, "")
        print_row(f"{megabytes:g} MB, {agent}{shape}", *race(tree, agent, ccusage, plan.repeats))
        shutil.rmtree(tree.path)


def race(tree: Tree, agent: str, ccusage: Path, repeats: int) -> list[str]:
    ours = [[*RUN_COST, "report", tree.path, "--json"], [*RUN_COST, "spend", tree.path, "--by", "day", "--json"]]
    theirs = [_ccusage_command(ccusage, agent, view, tree.path) for view in ("session", "daily")]
    # ccusage counts a fork's copies again and passes over some subagents, so its total is only checked to be there.
    report, spend, session, daily, validating = medians(
        repeats,
        *((partial(run, command), tree.check) for command in ours),
        *((partial(run, command), holds("totalTokens")) for command in theirs),
        (partial(run, [sys.executable, _VALIDATE, tree.path]), holds("lines")),
    )
    peaks = [f"{max(map(peak_megabytes, commands)):.0f} MB" for commands in (ours, theirs)]
    return [
        *(ms(report), ms(session), f"{session / report:.2f}x"),
        *(ms(spend), ms(daily), f"{daily / spend:.2f}x"),
        f"{session / validating:.2f}x",
        *peaks,
    ]


def scale(plan: Plan) -> None:
    print_head("Four times the input", "Input", "Time", "Peak memory")
    for megabytes in (plan.megabytes, 4 * plan.megabytes):
        tree = write_tree(plan.folder, "typical", megabytes, plan.seed)
        report = [*RUN_COST, "report", tree.path, "--json"]
        [seconds] = medians(plan.repeats, (partial(run, report), tree.check))
        print_row(f"{megabytes:,g} MB, pi typical", ms(seconds), f"{peak_megabytes(report):.0f} MB")
        shutil.rmtree(tree.path)


def _ccusage_command(ccusage: Path, agent: str, view: str, path: Path) -> Command:
    command = [ccusage, agent, view, "--offline", "--json"]
    if agent == "pi":
        return [*command, "--pi-path", path]
    home = "CLAUDE_CONFIG_DIR" if agent == "claude" else "CODEX_HOME"
    return ["env", f"{home}={path}", *command]


def install_ccusage(folder: Path) -> Path:
    """The native binary, without the Node launcher that would add to its time."""
    package = f"@ccusage/ccusage-{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
    run(["npm", "install", "--silent", "--prefix", folder, f"{package}@{CCUSAGE_VERSION}"])
    binary = folder / "node_modules" / package / "bin/ccusage"
    binary.chmod(0o755)
    return binary
