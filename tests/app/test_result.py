import subprocess
import sys

import pytest

from runcost_action.app.result import Result
from startup.installer import InstallError


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (InstallError("The index is down.", "Name a mirror."), "The index is down. Name a mirror."),
        (ImportError("No module named 'jinja2'."), "No module named 'jinja2'. Install run-cost again."),
    ],
)
def test_a_missing_library_is_reported_with_one_remedy(error, said):
    with (result := Result()).recording_failure():
        raise error
    assert list(map(str, result.errors)) == [said]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal.")
def test_sigterm_leaves_no_scratch_folder(tmp_path):
    script = """
import signal, sys, tempfile
from runcost_action.app.result import short_lived
with short_lived() as result, result.recording_failure(), tempfile.TemporaryDirectory(dir=sys.argv[1]):
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 143
    assert list(tmp_path.iterdir()) == []
