import gzip
import logging

import pytest

from runcost_action.errors import ForgeError, LimitError
from tests.forge.client import Client
from tests.lab.server import Reply, cut_short, hang_up, status
from tests.lab.support import zipped

LOGS = zipped({"pi-plan/a.jsonl": "{}\n"})


@pytest.fixture
def client(fake_forge):
    return Client(fake_forge.environ())


def contents(downloads):
    return {name: path.read_bytes() for name, path in downloads.items()}


def test_a_download_takes_the_fewest_requests_and_reports_progress(fake_forge, client, tmp_path):
    fake_forge.add_artifact("logs", LOGS)
    assert contents(client.download(tmp_path)) == {"logs": LOGS}
    assert len(fake_forge.requests) == (3 if fake_forge.is_github else 2)
    assert client.progress[-1] == (len(LOGS), len(LOGS))


def test_a_glob_takes_the_newest_of_each_name_from_every_page(fake_forge, client, tmp_path):
    fake_forge.max_page_size = 2
    fake_forge.add_artifact("logs-b", b"rerun", created_at="2026-07-19T13:00:00Z")
    fake_forge.add_artifact("logs-b", b"first", created_at="2026-07-19T14:30:00+02:00")
    for name in ("coverage", "wheels", "logs-a"):
        fake_forge.add_artifact(name, name.encode())
    assert list(contents(client.download(tmp_path, "logs-*")).items()) == [("logs-a", b"logs-a"), ("logs-b", b"rerun")]


@pytest.mark.parametrize(("name", "file"), [("a.jsonl", "a.jsonl"), ("logs [x]", "logs__x_"), ("../..", "_")])
def test_a_name_is_matched_literally_first_and_cannot_pick_the_path(fake_forge, client, tmp_path, name, file):
    fake_forge.add_artifact(name, b"{}\n")
    assert client.download(tmp_path, name) == {name: tmp_path / "0" / file}


def test_an_expired_artifact_is_not_replaced_by_an_older_one(fake_forge, client, tmp_path):
    fake_forge.add_artifact("logs", LOGS)
    fake_forge.add_artifact("logs", LOGS, expired=True)
    with pytest.raises(ForgeError, match="logs has expired"):
        client.download(tmp_path)


@pytest.mark.parametrize(
    ("fault", "at", "message"),
    [(status(403), 1, "add `actions: read`"), (status(410), 2, "has expired"), (status(403), 3, "signed link")],
)
def test_githubs_refusals(fake_github, tmp_path, fault, at, message):
    fake_github.add_artifact("logs", LOGS)
    for request in range(at, 10, 2):
        fake_github.inject(fault, request)
    with pytest.raises(ForgeError, match=message):
        Client(fake_github.environ()).download(tmp_path)


def test_a_miss_lists_the_names_and_the_likely_cause(fake_forge, client, tmp_path):
    fake_forge.add_artifact("wheels", LOGS)
    with pytest.raises(ForgeError, match=r"matches logs; it lists wheels\..*include-hidden-files: true"):
        client.download(tmp_path)


def test_a_missing_token_is_not_taken_for_a_missing_artifact(fake_forge, tmp_path):
    with pytest.raises(ForgeError, match="There is no token"):
        Client(fake_forge.environ(), GITHUB_TOKEN="", ACTIONS_RUNTIME_TOKEN="").download(tmp_path)


def test_enterprise_server_points_to_path(fake_github, tmp_path):
    with pytest.raises(ForgeError, match=r"only after its run ends.*`path`"):
        Client(fake_github.environ()).download(tmp_path)


@pytest.mark.parametrize("fault", [status(500), hang_up, cut_short])
def test_one_fault_at_any_request_is_survived(fake_forge, tmp_path, fault):
    fake_forge.add_artifact("logs", LOGS)
    for at in (1, 2, 3):
        fake_forge.reset()
        fake_forge.inject(fault, at)
        assert contents(Client(fake_forge.environ()).download(tmp_path)) == {"logs": LOGS}


def test_storage_gets_no_token_and_its_link_is_never_shown(fake_github, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "runcost_action")
    fake_github.add_artifact("logs", LOGS)
    fake_github.inject(lambda request, answer: None if request.query.get("sig") else answer(request), lasting=True)
    with pytest.raises(ForgeError, match="was cut") as failure:
        Client(fake_github.environ()).download(tmp_path)
    stored = [request for request in fake_github.requests if request.server == fake_github.storage_url]
    assert [request.headers["Authorization"] for request in stored] == [None] * 4
    assert "secret-signature" not in caplog.text + str(failure.value)


@pytest.mark.parametrize(
    ("content", "fields", "message"), [(LOGS, {"digest": "sha256:" + "0" * 64}, "digest"), (b"", {}, "is empty")]
)
def test_a_spoilt_download_is_refused(fake_forge, client, tmp_path, content, fields, message):
    fake_forge.add_artifact("logs", content, **fields)
    with pytest.raises(ForgeError, match=message):
        client.download(tmp_path)


def test_a_listed_size_past_the_limit_is_refused_before_downloading(fake_forge, client, tmp_path):
    fake_forge.add_artifact("logs", LOGS, size_in_bytes=11 * 2**30)
    with pytest.raises(LimitError, match="10 GiB"):
        client.download(tmp_path)
    assert len(fake_forge.requests) == 1


def test_the_limit_holds_for_what_a_reply_inflates_to(fake_forge, client, tmp_path, monkeypatch):
    monkeypatch.setattr("runcost_action.limits.MAX_TOTAL_BYTES", 2**19)
    fake_forge.add_artifact("logs", LOGS)
    fake_forge.inject(lambda *_: Reply(200, gzip.compress(bytes(2**22)), (("Content-Encoding", "gzip"),)), at=2)
    with pytest.raises(LimitError):
        client.download(tmp_path)
    assert (tmp_path / "0/logs").stat().st_size <= 2**19


@pytest.fixture
def old_forgejo(fake_forgejo):
    fake_forgejo.has_artifact_api = False
    fake_forgejo.public_url = "https://public.invalid"
    return fake_forgejo


def test_old_forgejo_serves_this_run_from_the_runners_store(old_forgejo, tmp_path):
    old_forgejo.runner_files = {"v3/pi-plan/a.jsonl": b"{}\n", "v4/v4.zip": LOGS}
    downloads = Client(old_forgejo.environ()).download(tmp_path, "v?")
    assert (downloads["v3"] / "pi-plan/a.jsonl").read_bytes() == b"{}\n"
    assert downloads["v4"].read_bytes() == LOGS


def test_old_forgejo_has_no_route_to_an_earlier_run(old_forgejo, tmp_path):
    old_forgejo.add_run(500, 5)
    with pytest.raises(ForgeError, match=r"Forgejo before 16.*`path`"):
        Client(old_forgejo.environ()).download(tmp_path, run=500)


@pytest.mark.parametrize(
    "path", ["logs/../../x", "logs/a/../../../x", "logs/..\\..\\x", "logs/.. /x", "logs/C:x", "logs/"]
)
def test_an_items_path_cannot_leave_the_folder(old_forgejo, tmp_path, path):
    old_forgejo.runner_files = {path: b"x"}
    with pytest.raises(ForgeError, match="could lead outside"):
        Client(old_forgejo.environ()).download(tmp_path / "downloads")
    assert not list(tmp_path.iterdir())


def test_too_many_items_are_refused_before_downloading(old_forgejo, tmp_path, monkeypatch):
    monkeypatch.setattr("runcost_action.limits.MAX_FILES", 2)
    old_forgejo.runner_files = {f"logs/{n}.jsonl": b"{}" for n in range(3)}
    with pytest.raises(LimitError, match="2 files"):
        Client(old_forgejo.environ()).download(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_file_left_compressed_by_object_storage_is_refused(old_forgejo, tmp_path):
    old_forgejo.runner_files = {"logs/a.jsonl": b""}
    old_forgejo.add_artifact("blob", gzip.compress(b"{}\n"))
    item = {"path": "logs/a.jsonl", "itemType": "file", "contentLocation": f"{old_forgejo.storage_url}/0"}
    old_forgejo.inject(lambda *_: Reply(200, {"value": [item]}), at=3)
    with pytest.raises(ForgeError, match="still compressed"):
        Client(old_forgejo.environ()).download(tmp_path)
