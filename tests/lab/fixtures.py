"""The lab's fixtures. `repo` and `fake_forge` have the same methods for pull requests and branches."""

import pytest

from tests.lab.act import Act, copy_repository
from tests.lab.fake_forge import running_fake_forge
from tests.lab.gitea import running_gitea
from tests.lab.tools import require


@pytest.fixture(scope="session")
def gitea():
    with running_gitea(require("gitea")) as server:
        yield server


@pytest.fixture
def repo(gitea):
    """A new private repository on the real Gitea."""
    return gitea.new_repo()


@pytest.fixture(scope="session")
def action_copy(tmp_path_factory):
    return copy_repository(tmp_path_factory.mktemp("action"))


@pytest.fixture
def act(request, tmp_path_factory):
    """act with an empty artifact store. Its tool cache lasts for the whole session."""
    binary = require("act")
    cache = tmp_path_factory.getbasetemp() / "act-cache"
    return Act(binary, request.getfixturevalue("action_copy"), tmp_path_factory.mktemp("act"), cache)


@pytest.fixture
def fake_github():
    with running_fake_forge("github") as forge:
        yield forge


@pytest.fixture
def fake_forgejo():
    with running_fake_forge("forgejo") as forge:
        yield forge


@pytest.fixture(params=["github", "forgejo"])
def fake_forge(request):
    return request.getfixturevalue(f"fake_{request.param}")


@pytest.fixture
def needs_git():
    require("git")


@pytest.fixture
def waits(monkeypatch):
    """Skips the pauses between retries, and lists them."""
    seconds = []
    monkeypatch.setattr("runcost_action.forge.retry.sleep", seconds.append)
    return seconds


@pytest.fixture(params=["fake_github", "fake_forgejo", "repo"])
def any_forge(request):
    """Both clients: on the stand-ins, and on the real Gitea."""
    return request.getfixturevalue(request.param)
