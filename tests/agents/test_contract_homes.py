"""The agents' home folders, where settings and credentials lie beside the logs."""

import pytest

from runcost_action import summarize_spending
from runcost_action.agents.registry import AGENTS, home_folders
from tests.agents.samples import true_figures, upload
from tests.logs import write_log

HOMES = {
    "copilot-events/session-state": (".copilot/session-state", ".copilot/config.json"),
    "cline-sessions/sessions": (".cline/data/sessions", ".cline/data/settings/providers.json"),
    "droid-sessions/sessions": (".factory/sessions", ".factory/settings.json"),
    "openhands-subagent/conversations": (".openhands/conversations", ".openhands/agent_settings.json"),
    "qwen-both/projects": (".qwen/projects", ".qwen/oauth_creds.json"),
}


@pytest.mark.parametrize("sample", HOMES)
def test_spending_reads_the_logs_and_no_folder_with_credentials(tmp_path, monkeypatch, sample):
    logs, credentials = HOMES[sample]
    for variable in {home.variable for agent in AGENTS for home in agent.homes if home.variable}:
        monkeypatch.delenv(variable, raising=False)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    upload(tmp_path, {logs: sample})
    write_log(tmp_path / credentials, {"apiKey": "secret"})
    assert home_folders({}, str(tmp_path)) == [str((tmp_path / logs).resolve())]
    assert summarize_spending().prompt_tokens == true_figures(sample.partition("/")[0])[0]
