"""The locked libraries do our work without the packages that their locks leave out."""

import shutil
import subprocess
import sys

import pytest

from tests.lab.act import ROOT
from tests.lab.fake_forge import running_fake_forge

EVERY_PRICE = """
from genai_prices.data_snapshot import get_snapshot
from runcost_action.count.prices.library import schedule_of

names = [model.id for provider in get_snapshot().providers for model in provider.models]
schedules = [schedule_of(name, tier) for name in names for tier in ("", "priority")]
"""


@pytest.fixture
def real_action(warm):
    shutil.rmtree(warm.action / "runcost_action")
    shutil.copytree(ROOT / "runcost_action", warm.action / "runcost_action", ignore=shutil.ignore_patterns("*.pyc"))
    return warm


@pytest.mark.skipif(sys.version_info < (3, 11), reason="genai-prices needs Python 3.11.")
def test_every_models_prices_are_the_same_as_with_pydantic(real_action):
    real_action.set_main(f"{EVERY_PRICE}print(schedules)")
    without_pydantic = real_action.run().printed
    (locked,) = real_action.cache.glob("run-cost/core-*/genai_prices")
    # The same release of the library, beside this environment's pydantic.
    program = f"import sys; sys.path.insert(0, sys.argv[1])\n{EVERY_PRICE}print(schedules)"
    done = subprocess.run([sys.executable, "-c", program, locked.parent], capture_output=True, text=True, check=True)
    assert without_pydantic.count("Rates(") > 500
    assert without_pydantic.split("Rates(") == done.stdout.strip().split("Rates(")


def test_a_run_is_published_on_github_with_no_warning(real_action):
    with running_fake_forge("github") as github:
        github.new_pr()
        github.add_artifact("patchmill-sessions", ROOT / "examples/pi-run")
        environ = github.environ()
        step = real_action.run(**environ, RUN_COST_TOKEN=environ["GITHUB_TOKEN"], RUN_COST_PR="1")
        assert "description updated" in step.log
        assert "warning" not in step.log.lower()
        assert "$" in github.body(1)
