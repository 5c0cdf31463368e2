"""The recipes in docs/agents.md. Their scripts are run, with a stand-in that leaves a sample where the agent would."""

import os
import re
import subprocess
import sys

import pytest

from runcost_action import summarize
from tests.lab.support import zipped
from tests.lab.tools import require
from tests.logs import FIXTURES
from tests.recipes.pages import MAIN, PAGES, RECIPES, inputs_of, load, recipe
from tests.runner import run_action

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The stand-ins are shell scripts.")

OPENCODE_1 = """
case $1 in
  run) cat "$SAMPLE/run.jsonl" ;;
  export) jq --arg id "$3" 'select(.info.id == $id)' "$SAMPLE"/export*.json ;;
esac"""
OPENCODE_2 = """
: "$XDG_DATA_HOME"
case $1 in
  run) cat "$SAMPLE/run.jsonl" ;;
  api) jq --slurp '{data: map(.info)}' "$SAMPLE"/ses_*.json ;;
  session) cat "$SAMPLE/$5.json" ;;
esac"""
GEMINI = """
put chats "$GEMINI_CLI_HOME/.gemini/tmp/demo"
mkdir gemini-artifacts
cp "$SAMPLE/stream.jsonl" gemini-artifacts/stdout.log"""

PI_SESSIONS = "pi/subagent-fresh.latest/pi-implementation/invocation-FHyHhw"

# By heading: the sample, the agent's command or action, and its stand-in. `put A B` copies the sample's A into B.
AGENTS = {
    "Pi": (PI_SESSIONS, "pi", 'put . "$PI_CODING_AGENT_SESSION_DIR"'),
    "Claude Code": ("agents/claude-both", "claude", 'put projects "$CLAUDE_CONFIG_DIR"; cat "$SAMPLE/stream.jsonl"'),
    "Codex": ("agents/codex-action", "codex-action", 'put sessions "$INPUT_CODEX_HOME"'),
    "opencode 1": ("agents/opencode-both", "opencode", OPENCODE_1),
    "opencode 2": ("agents/opencode2-recipe", "opencode", OPENCODE_2),
    "Kilo": ("agents/kilo-both", "opencode", OPENCODE_1),
    "Gemini CLI": ("agents/gemini-both", "run-gemini-cli", GEMINI),
    "Qwen Code": ("agents/qwen-both", "qwen", 'put projects "$QWEN_RUNTIME_DIR"; cat "$SAMPLE/run.jsonl"'),
    "Copilot CLI": ("agents/copilot-credits", "copilot", 'put session-state "$COPILOT_HOME"'),
    "OpenTelemetry": ("agents/otel-subagent", "python", 'cp "$SAMPLE"/*.jsonl "$3"'),
    "OpenHands": ("agents/openhands-subagent", "openhands", 'put conversations/. "$OPENHANDS_CONVERSATIONS_DIR"'),
    "Droid": (
        "agents/droid-killed",
        "droid",
        'put sessions "$FACTORY_HOME_OVERRIDE/.factory"; cat "$SAMPLE/run.jsonl"',
    ),
    "Cline": ("agents/cline-stream-subagent", "cline", 'cat "$SAMPLE/run.jsonl"'),
    "ACP": ("acp/acpx-exec-claude.jsonl", "acpx", 'cat "$SAMPLE"'),
    "Factory": ("acp/factory-store.db", "factory", 'mkdir .factory; cp "$SAMPLE" .factory/factory.db'),
}


def test_every_agent_in_the_table_has_a_recipe_that_is_run():
    page = PAGES["docs/agents.md"]
    run_here = {heading.lower().replace(" ", "-") for heading in AGENTS}
    assert set(re.findall(r"^\| \[.*?\]\(#([\w-]+)\)", page, re.M)) == run_here | {"github-agentic-workflows"}
    with_recipe = {example.heading for example in RECIPES if example.page == "docs/agents.md"}
    assert with_recipe == AGENTS.keys() - {"Kilo"} | {"GitHub Agentic Workflows"}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_recipe_reports_all_that_the_agent_logged(agent, tmp_path, monkeypatch):
    sample, command, stand_in = AGENTS[agent]
    programs, temp, workspace = (tmp_path / name for name in ("bin", "temp", "workspace"))
    for folder in (programs, temp, workspace):
        folder.mkdir()
    put = 'put() { mkdir -p "$2" && cp -R "$SAMPLE/$1" "$2"; }'
    (programs / command).write_text(f"#!/bin/sh\nset -eu\n{put}\n{stand_in}\n")
    (programs / command).chmod(0o755)
    require("jq")
    monkeypatch.chdir(workspace)
    environ = {"PATH": f"{programs}:{os.environ['PATH']}", "RUNNER_TEMP": str(temp), "SAMPLE": str(FIXTURES / sample)}

    text = recipe("docs/agents.md", "opencode 1" if agent == "Kilo" else agent)
    *agents_steps, our_step = load(text.replace("${{ runner.temp }}", str(temp)))
    for step in agents_steps or [{"run": command}]:
        script = step.get("run") or re.search(r"/([\w-]+)@", step["uses"])[1]
        inputs = {f"INPUT_{name.upper().replace('-', '_')}": value for name, value in inputs_of(step).items()}
        subprocess.run(["bash", "-ec", script], env=environ | inputs | step.get("env", {}), check=True)
    assert our_step["uses"] == MAIN
    done = run_action(tmp_path, {}, **inputs_of(our_step), dry_run="true")

    whole = summarize(FIXTURES / sample)
    assert done.warnings == []
    assert done.saved["promptTokens"] == whole.prompt_tokens
    assert done.saved["estimatedCostUsd"] == pytest.approx(whole.estimated_cost_usd)
    assert done.saved["complete"] == whole.complete
    if agent != "Factory":
        assert [stage["stage"] for stage in done.saved["stages"]] == ["Agent run"]


def test_the_recipe_for_gh_aw_reads_the_firewalls_artifact(fake_github, tmp_path):
    (job,) = load(recipe("docs/agents.md", "GitHub Agentic Workflows"))["jobs"].values()
    (step,) = job["steps"]
    sample = FIXTURES / "agents/ghaw-both"
    fake_github.add_artifact("agent", zipped(sample))
    done = run_action(tmp_path, fake_github.environ(), **inputs_of(step), pr=fake_github.new_pr()["number"])
    assert done.status == "updated"
    assert done.saved["promptTokens"] == summarize(sample).prompt_tokens
