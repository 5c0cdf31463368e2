"""Artifacts uploaded by the official clients to a real Gitea and to act."""

import shlex
import sys
import zipfile

import pytest

from runcost_action.errors import ForgeError, SettingError
from runcost_action.forge.workflow_runs import run_url
from tests.forge.client import Client
from tests.lab.act import ROOT, upload_step
from tests.lab.gitea import running_gitea
from tests.lab.tools import require

FILE = "pi-plan/a é #1 100%.jsonl"
TEXT = b'{"type":"session"}\n' * 500


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs/pi-plan").mkdir(parents=True)
    (tmp_path / "logs" / FILE).write_bytes(TEXT)
    return tmp_path / "logs"


def read(path):
    return ((path if path.is_dir() else zipfile.Path(path)) / FILE).read_bytes()


def test_this_run_and_an_earlier_one_with_the_jobs_own_token(repo, logs, tmp_path):
    first = repo.start_job()
    with pytest.raises(ForgeError, match="it lists none"):
        Client(first.environ()).download(tmp_path)
    first.upload("logs-v3", logs, "v3")
    first.upload("logs-v4", logs, "v4")
    client = Client(first.environ())
    downloads = client.download(tmp_path / "this", "logs-*")
    assert {name: read(path) for name, path in downloads.items()} == {"logs-v3": TEXT, "logs-v4": TEXT}
    url = run_url(client.forge, client.run())
    assert url == f"{repo.gitea.url}/{repo.name}/actions/runs/1"
    first.finish()

    client = Client(repo.start_job().environ())
    for run in (first.run_id, first.run_number, url):
        assert read(client.download(tmp_path / "earlier", "logs-v4", run)["logs-v4"]) == TEXT
    with pytest.raises(ForgeError, match=r"it lists logs-v4.*v3 uploads on Gitea.*`path`"):
        client.download(tmp_path, "logs-v3", first.run_id)


def test_ids_and_numbers_that_overlap_on_a_gitea_with_an_internal_address(logs, tmp_path):
    with running_gitea(require("gitea"), public_url="http://localhost:{port}") as gitea:
        gitea.new_repo().start_job().finish()  # from here on, a run's id is its number plus one
        repo = gitea.new_repo()
        for name in ("one", "two", "three"):
            job = repo.start_job()
            job.upload(name, logs)
            job.finish()
        for environ in (repo.start_job().environ(), repo.environ()):
            client = Client(environ)
            urls = [f"{gitea.url.replace('127.0.0.1', 'localhost')}/{repo.name}/actions/runs/{n}" for n in (1, 2, 3)]
            assert [client.run(url).id for url in urls] == [2, 3, 4]
            assert client.run(1).id == 2
            assert client.run(4).id == 4
            with pytest.raises(SettingError, match="both the id of"):
                client.run(2)
            hosts = set()
            client.forge.session.hooks["response"].append(
                lambda reply, seen=hosts, **_: seen.add(reply.url.split("/")[2])
            )
            assert read(client.download(tmp_path, "two", urls[1])["two"]) == TEXT
            assert hosts == {gitea.url.removeprefix("http://")}


def download_step(folder, run=""):
    code = (
        "import os, pathlib; from tests.forge.client import Client;"
        f"Client(dict(os.environ)).download(pathlib.Path({str(folder)!r}), 'logs-*', {run!r})"
    )
    return {"run": shlex.join([sys.executable, "-c", code]), "env": {"PYTHONPATH": str(ROOT)}}


def test_act_serves_both_protocols_and_earlier_runs(act, fake_forgejo, logs, tmp_path):
    environ = {name: value for name, value in fake_forgejo.environ().items() if "RUN" not in name}
    steps = [upload_step("logs-v3", logs, "v3"), upload_step("logs-v4", logs), download_step(tmp_path / "this")]
    first = act.run(steps, environ)
    assert first.returncode == 0, first.stdout
    second = act.run([download_step(tmp_path / "earlier", "1"), download_step(tmp_path)], environ, run_id=2)
    assert "Run 2 has no artifact that matches logs-*; it lists none." in second.stdout
    for folder in (tmp_path / "this", tmp_path / "earlier"):
        assert read(folder / "0") == read(folder / "1/logs-v4.zip") == TEXT
    assert not fake_forgejo.requests


def test_act_without_its_artifact_server_names_the_flag(fake_github, tmp_path):
    with pytest.raises(ForgeError, match="Start act with --artifact-server-path"):
        Client(fake_github.environ(), ACT="true").download(tmp_path)


def test_under_act_another_run_may_be_on_the_forge(fake_github, logs, tmp_path):
    fake_github.add_run(500, 5)
    fake_github.add_artifact("logs", logs, run_id=500)
    assert read(Client(fake_github.environ(), ACT="true").download(tmp_path, run=500)["logs"]) == TEXT
