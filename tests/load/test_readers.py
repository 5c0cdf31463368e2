"""Which reader gets a file, and what is imported to find out."""

import os
import subprocess
import sys

import pytest

from runcost_action import summarize
from runcost_action.agents.registry import AGENTS, home_folders
from runcost_action.errors import DamagedLogError
from tests.logs import FIXTURES, answer, header, write_log

OUTPUTS = [
    "field/line-prefix-compose/plan/output.jsonl",
    "agents/claude-action/*.json",
    "agents/codex-exec/*.jsonl",
    "agents/codex-action/**/*.jsonl",
    "agents/opencode-run/*.jsonl",
    "agents/gemini-json/stdout.log",
    "agents/gemini-stream/*.jsonl",
    "acp/acp-claude-error.jsonl",
    "pi/plain.latest/pi-plan/*/*.jsonl",
]


def text_of(pattern):
    return min(FIXTURES.glob(pattern)).read_bytes()


def test_only_the_agent_whose_log_is_seen_is_imported(tmp_path):
    write_log(tmp_path / "s.jsonl", header(), answer("a"))
    write_log(tmp_path / "metrics.jsonl", *[{"type": "metric", "step": 1}] * 10)
    write_log(tmp_path / "stderr.log", b"Warning: slow\n")
    script = "import sys, runcost_action; runcost_action.summarize(sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert [agent.module for agent in AGENTS if f"runcost_action.agents.{agent.module}" in imported] == ["pi"]
    assert "xopen" not in imported


@pytest.mark.parametrize("line_end", [b"\n", b""])
@pytest.mark.parametrize("second", OUTPUTS)
@pytest.mark.parametrize("first", OUTPUTS)
def test_two_logs_in_one_file_count_as_if_each_had_its_own(tmp_path, first, second, line_end):
    write_log(tmp_path / "apart/a.log", text_of(first))
    write_log(tmp_path / "apart/b.log", text_of(second))
    joined = write_log(tmp_path / "all.log", text_of(first).rstrip() + line_end, text_of(second))
    assert summarize(joined).stages == summarize(tmp_path / "apart").stages


def test_another_agent_is_found_in_the_middle_of_a_large_log(tmp_path, spread_over_workers):
    answers = [answer(f"{number}") for number in range(100)]
    write_log(tmp_path / "s.jsonl", header(), *answers[:50], text_of(OUTPUTS[0]), *answers[50:])
    spread_over_workers()
    assert summarize(tmp_path).estimated_cost_usd == pytest.approx(50.0848808)


def test_damage_in_a_file_of_two_agents_names_the_files_own_line(tmp_path):
    write_log(tmp_path / "all.jsonl", text_of(OUTPUTS[0]), header(), answer("a", cost=None))
    with pytest.raises(DamagedLogError, match=r"all\.jsonl, line 12:"):
        summarize(tmp_path)


def test_home_folders_are_the_log_folders_that_exist(tmp_path):
    home = tmp_path.resolve() / "home [1]"
    logs = [".pi/agent/sessions", ".claude/projects", ".codex/sessions", ".gemini/tmp/demo/chats"]
    for folder in [*logs, ".gemini/tmp/bin", ".local/share/opencode", "work/projects"]:
        (home / folder).mkdir(parents=True)

    def found(**environ):
        return {os.path.relpath(folder, home).replace(os.sep, "/") for folder in home_folders(environ, str(home))}

    assert found() == set(logs)
    assert found(CODEX_HOME="") == set(logs)
    assert found(CLAUDE_CONFIG_DIR="~/work") == {*logs, "work/projects"} - {".claude/projects"}
    assert found(PI_CODING_AGENT_SESSION_DIR=str(home / "work")) == {*logs, "work"}
