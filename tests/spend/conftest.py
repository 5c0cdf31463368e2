import os
import time

import pytest


@pytest.fixture(autouse=True)
def time_zone(monkeypatch, tmp_path):
    """Local time is UTC, until this is called with another zone. The home folder is empty."""
    if not hasattr(time, "tzset") and time.timezone:
        pytest.skip("This system's time zone cannot be set.")

    def use(zone):
        monkeypatch.setenv("TZ", zone)
        if hasattr(time, "tzset"):
            time.tzset()
        elif zone != "UTC":
            pytest.skip("This system's time zone cannot be set.")

    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GH_", "GITEA_", "FORGEJO_", "XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "PI_")):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    use("UTC")
    yield use
    monkeypatch.undo()
    if hasattr(time, "tzset"):
        time.tzset()
