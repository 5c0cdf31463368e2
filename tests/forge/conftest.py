import pytest


@pytest.fixture(autouse=True)
def _no_pauses(waits):
    """Retries in these tests do not sleep."""


@pytest.fixture(params=["fake_github", "fake_forgejo", "repo"])
def any_forge(request):
    """Both clients: on the stand-ins, and on the real Gitea."""
    return request.getfixturevalue(request.param)
