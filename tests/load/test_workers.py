import os
import signal
import subprocess
import sys
import tempfile
import time
from unittest.mock import Mock

import pytest

from runcost_action import summarize
from runcost_action.errors import DamagedLogError
from runcost_action.files import archive
from runcost_action.files.listing import Source, list_files
from runcost_action.files.scratch import closing_archives
from runcost_action.load import workers
from runcost_action.load.interpreter import Fork
from tests.logs import FIXTURES, answer, header, write_log, zip_of

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


@pytest.fixture(params=["fork", "fresh interpreter"])
def is_forking(request, monkeypatch):
    if request.param == "fork" and sys.platform != "linux":
        pytest.skip("Only Linux forks.")
    monkeypatch.setattr(workers, "may_fork", lambda: request.param == "fork")
    return request.param == "fork"


def replace_in_this_process(monkeypatch, name, replacement):
    """A fork keeps the real function."""
    real, pid = getattr(workers, name), os.getpid()
    monkeypatch.setattr(workers, name, lambda value: (replacement if os.getpid() == pid else real)(value))


def stand_back(monkeypatch):
    """A worker takes longer to start than a small input takes to read, so this process must draw no batch."""
    replace_in_this_process(monkeypatch, "_draw", lambda tickets: None)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("sample", ["pi", "patchmill/two-runs", "acp", "agents"])
def test_workers_and_pieces_change_no_figure(is_forking, monkeypatch, spread_over_workers, tmp_path, sample, packed):
    path = zip_of(FIXTURES / sample, tmp_path / "logs.zip") if packed else FIXTURES / sample
    alone = summarize(path, allow_partial=True)
    spread_over_workers()
    stand_back(monkeypatch)
    replace_in_this_process(monkeypatch, "scan", lambda piece: pytest.fail("No worker scanned it."))
    assert summarize(path, allow_partial=True) == alone


def test_damage_deep_in_a_large_file_names_its_own_line(spread_over_workers, tmp_path):
    answers = [answer(f"{number}", cost=None if number == 70 else 1) for number in range(100)]
    write_log(tmp_path / "s.jsonl", header(), {"type": "custom", "data": "x" * 5000}, *answers)
    spread_over_workers()
    with pytest.raises(DamagedLogError, match="line 73:"):
        summarize(tmp_path)
    assert summarize(tmp_path, allow_partial=True).estimated_cost_usd == 99


@pytest.mark.parametrize("fault", ["cannot start", "dies with a batch"])
def test_a_failed_worker_loses_nothing(is_forking, spread_over_workers, monkeypatch, fault):
    alone = summarize(FIXTURES / "pi/plain.latest")
    spread_over_workers()
    stand_back(monkeypatch)
    if fault == "cannot start":
        monkeypatch.setattr(sys, "executable", os.devnull)
        monkeypatch.setattr(os, "fork", Mock(side_effect=BlockingIOError), raising=False)
    elif is_forking:
        monkeypatch.setattr(workers, "_deliver", lambda folder, tickets, _: os._exit(len(os.read(tickets, 1))))
    else:
        monkeypatch.setattr("runcost_action.load.interpreter._START", "import os; os.read(0, 1); os._exit(9)")
    assert summarize(FIXTURES / "pi/plain.latest") == alone


@linux_only
def test_ctrl_c_while_waiting_for_a_worker_leaves_no_process_and_no_file(spread_over_workers, monkeypatch, tmp_path):
    def scan_slowly(piece):
        (tmp_path / "pid").write_text(str(os.getpid()))
        tempfile.mkdtemp()  # As for the copy of a Factory store.
        time.sleep(0.2)
        os.kill(os.getppid(), signal.SIGUSR1)
        time.sleep(5)
        os._exit(0)

    spread_over_workers()
    stand_back(monkeypatch)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(workers, "may_fork", lambda: True)
    monkeypatch.setattr(workers, "scan", scan_slowly)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)  # A background job ignores SIGINT.
    try:
        with pytest.raises(KeyboardInterrupt):
            summarize(FIXTURES / "pi/plain.latest")
    finally:
        signal.signal(signal.SIGUSR1, before)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert list(scratch.iterdir()) == []


def run_script(*lines):
    large = "from runcost_action.load import workers; workers.WORK_PER_PROCESS, workers.usable_cores = 1, lambda: 2"
    script = "\n".join(["import atexit, os, sys, threading, runcost_action", large, *lines])
    return subprocess.check_output([sys.executable, "-c", script, FIXTURES / "pi/plain.latest"], text=True)


def test_a_worker_repeats_none_of_its_callers_output():
    printed = run_script(
        "atexit.register(print, 'exit'); print('unflushed')",
        "print(runcost_action.summarize(sys.argv[1]).output_tokens)",
    )
    assert printed == "unflushed\n7980\nexit\n"


@linux_only
def test_a_fork_does_not_run_its_callers_signal_handler():
    printed = run_script(
        "import signal; signal.signal(signal.SIGTERM, lambda *_: print('shutting down', flush=True))",
        "workers._deliver = lambda *_: signal.raise_signal(signal.SIGTERM)",
        "print(runcost_action.summarize(sys.argv[1]).output_tokens)",
    )
    assert printed == "7980\n"


@linux_only
def test_a_fork_can_be_stopped_after_the_system_has_reaped_it():
    printed = run_script(
        "import contextlib, signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "fork = workers.Fork(int)",
        "with contextlib.suppress(ChildProcessError): os.wait()",
        "fork.kill(); fork.wait(); print('stopped')",
    )
    assert printed == "stopped\n"


@linux_only
def test_a_caller_with_a_thread_is_not_forked():
    printed = run_script(
        "print(workers.may_fork())",
        "threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "print(workers.may_fork())",
    )
    assert printed == "True\nFalse\n"


@linux_only
def test_a_fork_does_not_move_its_parents_place_in_a_zip(tmp_path):
    with closing_archives():
        first, *_, last = list_files([Source(str(zip_of(FIXTURES / "pi", tmp_path / "logs.zip")))])
        descriptor = archive._archive(first.path).fp.fileno()
        with first.open() as stream:
            stream.read()
        place = os.lseek(descriptor, 0, os.SEEK_CUR)
        Fork(lambda: last.open().read()).wait()
        assert os.lseek(descriptor, 0, os.SEEK_CUR) == place


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, runcost_action.load.workers\n"
        "runcost_action.load.workers.WORK_PER_PROCESS, runcost_action.load.workers.usable_cores = 1, lambda: 2\n"
        "print(runcost_action.summarize(sys.argv[1]).output_tokens)\n"
    )
    assert subprocess.check_output([sys.executable, script, FIXTURES / "pi/plain.latest"], text=True) == "7980\n"
