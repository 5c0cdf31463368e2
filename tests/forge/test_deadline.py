import pytest

from runcost_action.errors import ForgeError
from runcost_action.forge import retry
from tests.forge.client import Client
from tests.lab.server import trickle


@pytest.fixture(autouse=True)
def _short_deadline(monkeypatch):
    monkeypatch.setattr(retry, "DEADLINE_SECONDS", 0.5)


@pytest.mark.parametrize("at", [1, 2])
def test_a_trickling_reply_ends_an_edit_and_is_not_retried(fake_forge, at):
    fake_forge.new_pr("Text")
    fake_forge.inject(trickle(2), at)
    with pytest.raises(ForgeError, match="too slow"):
        Client(fake_forge.environ()).write(1, "New")
    assert len(fake_forge.requests) == at


@pytest.mark.parametrize("at", [1, 2, 3, 4])
def test_a_trickling_reply_ends_a_download(fake_forgejo, tmp_path, at):
    fake_forgejo.runner_files["logs/s.jsonl"] = b"{}" * 50
    fake_forgejo.inject(trickle(2), at)
    with pytest.raises(ForgeError, match="too slow"):
        Client(fake_forgejo.environ()).download(tmp_path)


def test_a_download_that_keeps_pace_may_outlast_the_deadline(fake_forgejo, tmp_path):
    fake_forgejo.add_artifact("logs", content := b"x" * 2**22)
    fake_forgejo.inject(trickle(0.1), at=2)
    assert Client(fake_forgejo.environ()).download(tmp_path)["logs"].read_bytes() == content
