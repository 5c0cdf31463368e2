import pytest


@pytest.fixture(autouse=True)
def _no_pauses(waits):
    """Retries in these tests do not sleep."""
