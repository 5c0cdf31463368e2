import pytest

from runcost_action.errors import ForgeError, SettingError
from runcost_action.forge.workflow_runs import SourceRun, run_url
from tests.forge.client import Client
from tests.lab.fake_forge import RUN_ID, RUN_NUMBER


def address(forge, number):
    return f"{forge.url}/{forge.name}/actions/runs/{number}"


def test_this_run_needs_no_request(fake_forge):
    client = Client(fake_forge.environ())
    assert client.run().id == client.run(f" {RUN_ID} ").id == RUN_ID
    assert not fake_forge.requests


def test_this_runs_link_uses_the_number_that_the_forge_shows(fake_forge):
    client = Client(fake_forge.environ())
    expected = address(fake_forge, RUN_ID if fake_forge.is_github else RUN_NUMBER)
    assert run_url(client.forge, client.run()) == expected


@pytest.mark.parametrize("tail", ["", "/", "/jobs/0/attempt/1", "?pr=3"])
def test_an_earlier_run_by_id_or_address(fake_forge, tail):
    fake_forge.add_run(500, 5)
    url = address(fake_forge, 500 if fake_forge.is_github else 5)
    client = Client(fake_forge.environ())
    assert client.run(500) == client.run(url + tail) == SourceRun(500, url)


def test_forgejo_also_takes_the_number(fake_forgejo):
    fake_forgejo.add_run(500, 5)
    assert Client(fake_forgejo.environ()).run("#5").id == 500


def test_a_number_that_could_mean_two_runs_with_artifacts_is_refused(fake_forgejo):
    fake_forgejo.add_run(5, 2)
    fake_forgejo.add_run(500, 5)
    client = Client(fake_forgejo.environ())
    assert client.run(5).id == 5
    fake_forgejo.add_artifact("logs", b"x", run_id=500)
    with pytest.raises(SettingError, match=r"both the id of \S+/runs/2 and the number of \S+/runs/5"):
        client.run(5)


def test_an_earlier_run_of_a_fork_is_marked(fake_forge):
    fork = {"head_repository": {"full_name": "other/Demo"}} if fake_forge.is_github else {"is_fork_pull_request": True}
    fake_forge.add_run(500, 5, event="pull_request", **fork)
    assert Client(fake_forge.environ()).run(500).from_fork


@pytest.mark.parametrize(
    ("run", "error", "message"),
    [
        ("latest", SettingError, "neither a number nor"),
        ("404", ForgeError, "Run 404 of author/Demo was not found"),
        ("{url}/other/repo/actions/runs/9", SettingError, "not of this repository"),
        ("https://elsewhere.invalid/author/Demo/actions/runs/9", SettingError, "not of this repository"),
    ],
)
def test_a_run_that_is_not_ours_is_refused(fake_forge, run, error, message):
    fake_forge.add_run(9, 9)
    with pytest.raises(error, match=message):
        Client(fake_forge.environ()).run(run.format(url=fake_forge.url))


def test_outside_a_workflow_the_run_must_be_given(fake_forge):
    with pytest.raises(SettingError, match="Set `run-id`"):
        Client(fake_forge.environ(), GITHUB_RUN_ID="").run()
