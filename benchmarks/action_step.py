"""The action's whole step: start-up, download, count and edit, against forges on loopback."""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.timing import holds, medians, ms, print_head, print_row, run
from benchmarks.trees import Tree, write_tree
from tests.lab.fake_forge import running_fake_forge
from tests.lab.gitea import running_gitea
from tests.lab.tools import require

ROOT = Path(__file__).parents[1]


def action_step(folder: Path, megabytes: float, seed: int, repeats: int) -> None:
    print_head("The whole step", "Forge and artifact", "Cold, pip", "Cold, uv", "Warm", "venv and pip alone")
    for size in (5, megabytes):
        tree = write_tree(folder, "typical", size, seed)
        with running_gitea(require("gitea")) as gitea:
            repo = gitea.new_repo()
            repo.new_pr()
            job = repo.start_job()
            job.upload("patchmill-sessions", tree.path)
            _row(f"Gitea, {size:g} MB", _Step(folder, tree, repo, job.environ(folder)), ["core"], repeats)
        with running_fake_forge("github") as github:
            github.new_pr()
            github.add_artifact("patchmill-sessions", tree.path)
            step = _Step(folder, tree, github, github.environ())
            _row(f"GitHub stand-in, {size:g} MB", step, ["core", "github"], repeats)
        shutil.rmtree(tree.path)


class _Step:
    def __init__(self, folder: Path, tree: Tree, forge: Any, environ: dict[str, str]) -> None:
        self.folder, self._tree, self._forge = folder, tree, forge
        self._environ = environ | {
            "RUN_COST_TOKEN": environ["GITHUB_TOKEN"],
            "RUN_COST_PR": "1",
            "RUNNER_TEMP": str(folder),
        }

    def run(self, *, uv: bool = False, cache: str | None = None) -> bytes:
        """With no `cache`, both the tool cache and the installer's own start empty."""
        cache = cache or tempfile.mkdtemp(dir=self.folder)
        # This interpreter's own installation, since the virtual environment also has uv.
        python = Path(sys.executable).parent if uv else Path(sys.base_prefix, "bin")
        runner = {"PATH": f"{python}{os.pathsep}{os.defpath}", "RUNNER_TOOL_CACHE": cache, "XDG_CACHE_HOME": cache}
        return run(["bash", ROOT / "startup/run.sh"], **self._environ, **runner)

    def check(self, log: bytes) -> None:
        holds("description updated")(log)
        holds(f"**{self._tree.prompt_tokens:,}**")(self._forge.body(1).encode())
        self._forge.set_body(1, "")


def _row(label: str, step: _Step, locks: list[str], repeats: int) -> None:
    warm = tempfile.mkdtemp(dir=step.folder)
    runs = step.run, partial(step.run, uv=True), partial(step.run, cache=warm)
    baseline = (partial(_venv_and_pip, step.folder, locks), holds("Successfully installed"))
    print_row(label, *map(ms, medians(repeats, *((work, step.check) for work in runs), baseline)))


def _venv_and_pip(folder: Path, locks: list[str]) -> bytes:
    venv = Path(tempfile.mkdtemp(dir=folder))
    run([sys.executable, "-m", "venv", venv])
    requirements = [f"--requirement={ROOT}/startup/locks/{name}.txt" for name in locks]
    return run(
        [venv / "bin/pip", "install", "--no-deps", "--disable-pip-version-check", *requirements], XDG_CACHE_HOME=venv
    )
