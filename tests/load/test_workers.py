import os
import subprocess
import sys

import pytest

from runcost_action import summarize
from runcost_action.errors import DamagedLogError
from runcost_action.load import workers
from tests.logs import FIXTURES, answer, header, write_log, zip_of


@pytest.fixture
def only_workers_draw(monkeypatch):
    """A worker takes longer to start than a small input takes to read, so this process must stand back."""
    monkeypatch.setattr(workers, "_draw", lambda tickets: None)
    monkeypatch.setattr(workers, "scan", None)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("sample", ["pi", "patchmill/two-runs", "acp", "agents"])
def test_workers_and_pieces_change_no_figure(request, spread_over_workers, tmp_path, sample, packed):
    path = zip_of(FIXTURES / sample, tmp_path / "logs.zip") if packed else FIXTURES / sample
    alone = summarize(path, allow_partial=True)
    spread_over_workers()
    request.getfixturevalue("only_workers_draw")
    assert summarize(path, allow_partial=True) == alone


def test_damage_deep_in_a_large_file_names_its_own_line(spread_over_workers, tmp_path):
    answers = [answer(f"{number}", cost=None if number == 70 else 1) for number in range(100)]
    write_log(tmp_path / "s.jsonl", header(), {"type": "custom", "data": "x" * 5000}, *answers)
    spread_over_workers()
    with pytest.raises(DamagedLogError, match="line 73:"):
        summarize(tmp_path)
    assert summarize(tmp_path, allow_partial=True).estimated_cost_usd == 99


@pytest.mark.parametrize("fault", ["cannot start", "dies with a batch"])
def test_a_failed_worker_loses_nothing(spread_over_workers, monkeypatch, fault):
    alone = summarize(FIXTURES / "pi/plain.latest")
    spread_over_workers()
    monkeypatch.setattr(workers, "_draw", lambda tickets: None)
    if fault == "cannot start":
        monkeypatch.setattr(sys, "executable", os.devnull)
    else:
        monkeypatch.setattr("runcost_action.load.interpreter._START", "import os; os.read(0, 1); os._exit(9)")
    assert summarize(FIXTURES / "pi/plain.latest") == alone


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, runcost_action.load.workers\n"
        "runcost_action.load.workers.WORK_PER_PROCESS, runcost_action.load.workers.usable_cores = 1, lambda: 2\n"
        "print(runcost_action.summarize(sys.argv[1]).output_tokens)\n"
    )
    assert subprocess.check_output([sys.executable, script, FIXTURES / "pi/plain.latest"], text=True) == "7980\n"
