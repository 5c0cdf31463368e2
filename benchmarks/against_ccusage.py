"""`run-cost report --format json` and ccusage on the same trees."""

import platform
import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.pi_logs import SHAPES
from benchmarks.timing import RUN_COST, Command, holds, medians, ms, peak_megabytes, print_head, print_row, run
from benchmarks.trees import Tree, write_tree

CCUSAGE_VERSION = "20.0.24"


def compare(folder: Path, megabytes: float, seed: int, repeats: int) -> None:
    ccusage = _install_ccusage(folder)
    print_head("Against ccusage", "Input", "run-cost", "ccusage", "Speed", "run-cost's peak", "ccusage's peak")
    for kind in (*SHAPES, "claude", "codex"):
        tree = write_tree(folder, kind, megabytes, seed)
        _row(f"{megabytes:g} MB, {kind}", tree, tree.path, _ccusage_command(ccusage, kind, tree.path), repeats)
        if kind == "typical":
            archive, unzipped = Path(shutil.make_archive(str(tree.path), "zip", tree.path)), folder / "unzipped"
            unzip_first = ["sh", "-c", 'unzip -qo "$1" -d "$2" && shift 2 && exec "$@"', "sh", archive, unzipped]
            theirs = [*unzip_first, *_ccusage_command(ccusage, kind, unzipped)]
            _row(f"{megabytes:g} MB, {kind}, zipped (ccusage after `unzip`)", tree, archive, theirs, repeats)
            shutil.rmtree(unzipped)
        shutil.rmtree(tree.path)
    small = write_tree(folder, "typical", 5, seed)
    _row("5 MB, typical", small, small.path, _ccusage_command(ccusage, "typical", small.path), 4 * repeats)
    floor = (partial(run, [sys.executable, "-c", "import msgspec; print('done')"]), holds("done"))
    ours, empty = medians(4 * repeats, (partial(run, _report(small.path)), small.check), floor)
    print(f"\n5 MB takes {ours / empty:.1f}x as long as a Python process that only imports msgspec ({ms(empty)}).")


def scale(folder: Path, megabytes: float, seed: int, repeats: int) -> None:
    print_head("Ten times the input", "Input", "Responses", "Time", "Peak memory")
    trees = [write_tree(folder, "typical", size, seed) for size in (megabytes, 10 * megabytes)]
    seconds = medians(repeats, *((partial(run, _report(tree.path)), tree.check) for tree in trees))
    for tree, size, taken in zip(trees, (megabytes, 10 * megabytes), seconds, strict=True):
        print_row(f"{size:,g} MB", f"{tree.responses:,}", ms(taken), f"{peak_megabytes(_report(tree.path)):.0f} MB")
        shutil.rmtree(tree.path)
    print(f"\nThat is {seconds[1] / seconds[0]:.1f}x the time.")


def _row(label: str, tree: Tree, path: Path, theirs: Command, repeats: int) -> None:
    # ccusage counts forks again once a tree has been moved, so its total is only checked to be there.
    ours_s, theirs_s = medians(
        repeats, (partial(run, _report(path)), tree.check), (partial(run, theirs), holds("totalTokens"))
    )
    peaks = (f"{peak_megabytes(command):.0f} MB" for command in (_report(path), theirs))
    print_row(label, ms(ours_s), ms(theirs_s), f"{theirs_s / ours_s:.2f}x", *peaks)


def _report(path: Path) -> Command:
    return [*RUN_COST, "report", path, "--format", "json"]


def _ccusage_command(ccusage: Path, kind: str, path: Path) -> Command:
    if kind in SHAPES:
        return [ccusage, "pi", "session", "-O", "-j", "--pi-path", path]
    home = "CLAUDE_CONFIG_DIR" if kind == "claude" else "CODEX_HOME"
    return ["env", f"{home}={path}", ccusage, kind, "session", "-O", "-j"]


def _install_ccusage(folder: Path) -> Path:
    """The native binary, without the Node launcher that would add to its time."""
    package = f"@ccusage/ccusage-{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
    run(["npm", "install", "--silent", "--prefix", folder, f"{package}@{CCUSAGE_VERSION}"])
    binary = folder / "node_modules" / package / "bin/ccusage"
    binary.chmod(0o755)
    return binary
