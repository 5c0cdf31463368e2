import logging

import pytest
from hypothesis import HealthCheck, settings

from runcost_action.load import scan, workers

pytest_plugins = ["tests.lab.fixtures"]

settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _restore_logger():
    """The CLI and the action take over the package's logger, which would hide later tests' records from caplog."""
    yield
    logger = logging.getLogger("runcost_action")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def spread_over_workers(monkeypatch):
    """Call it to treat any input as large: files are cut into many pieces, and shared with another process."""

    def spread():
        monkeypatch.setattr(scan, "PIECE_BYTES", 1500)
        monkeypatch.setattr(workers, "WORK_PER_PROCESS", 1)
        monkeypatch.setattr(workers, "usable_cores", lambda: 2)

    return spread
