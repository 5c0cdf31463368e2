"""The package as users get it: installed outside the checkout, in an environment of its own."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from functools import partial

import pytest

from tests.lab.act import ROOT, copy_repository

EXAMPLE = ROOT / "examples/pi-run"
run = partial(subprocess.run, check=True)


@pytest.fixture(scope="module")
def uv(tmp_path_factory):
    cache = tmp_path_factory.mktemp("uv")
    return lambda *arguments: run([sys.executable, "-m", "uv", "--quiet", "--cache-dir", cache, *arguments])


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = copy_repository(tmp_path_factory.mktemp("checkout"))
    git = ["git", "-c", "user.name=author", "-c", "user.email=author@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Release"]):
        run([*git, *arguments], cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(uv, checkout, tmp_path_factory):
    """uv builds it from the sdist, so both must be whole."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, checkout)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_package_and_nothing_else(wheel, checkout):
    files = (path for path in (checkout / "runcost_action").rglob("*") if path.is_file())
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {path.relative_to(checkout).as_posix() for path in files}


@pytest.mark.parametrize("origin", ["git", "wheel", "wheel with the oldest libraries"])
def test_an_installed_command_publishes_and_draws_the_page(uv, checkout, wheel, fake_forge, tmp_path, origin):
    oldest = ["--resolution=lowest-direct", "--only-binary=:all:", "--requirements", checkout / "pyproject.toml"]
    requirements = {"git": [f"run-cost @ git+{checkout.as_uri()}"], "wheel": [wheel]}.get(origin, [wheel, *oldest])
    venv = tmp_path / "venv"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, *requirements)
    command = shutil.which("run-cost", path=venv / os.path.basename(sysconfig.get_path("scripts")))

    number = fake_forge.new_pr("Text")["number"]
    outer = ("GITHUB_", "GITEA_", "FORGEJO_", "PYTHON")
    environ = {name: value for name, value in os.environ.items() if not name.startswith(outer)} | fake_forge.environ()
    run([command, "publish", EXAMPLE, "--pr", str(number), "--budget", "{total: 5}"], cwd=tmp_path, env=environ)
    assert "| **Total** |  | **106,834** | **3,419** | **$0.1830** |" in fake_forge.body(number)

    run([command, "report", EXAMPLE, "--format", "html", "--output", "run.html"], cwd=tmp_path, env=environ)
    assert "$0.1830" in (tmp_path / "run.html").read_text(encoding="utf-8")
