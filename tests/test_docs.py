"""Keeps action.yml, the settings, the command line and the docs in step."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

import runcost_action
from runcost_action.app.arguments import build_parser
from runcost_action.app.settings import DEFAULTS, FAIL_ON, parse_settings
from tests.lab.act import ROOT
from tests.runner import run_action

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
REFERENCE = PAGES[ROOT / "docs/reference.md"]
RERUN_WORKFLOWS = [
    pytest.param((ROOT / forge / "workflows/rerun.yml").read_text(encoding="utf-8"), id=forge)
    for forge in (".github", ".forgejo")
]


def examples(language):
    fences = ((path, token) for path, text in PAGES.items() for token in MarkdownIt().parse(text))
    return [pytest.param(t.content, id=f"{path.name}:{t.map[0]}") for path, t in fences if t.info == language]


def section(heading):
    return REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def our_steps(node):
    if isinstance(node, dict) and "patchmill/run-cost@" in node.get("uses", ""):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from our_steps(child)


def test_inputs_agree_with_the_settings_and_the_reference():
    defaults = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()}
    assert defaults == DEFAULTS | {"token": "${{ github.token }}"}
    passed = {name: value for name, value in ACTION["runs"]["steps"][0]["env"].items() if "_HOST_" not in name}
    assert passed == {f"RUN_COST_{name.upper().replace('-', '_')}": f"${{{{ inputs.{name} }}}}" for name in DEFAULTS}
    documented = re.findall(r"^\| `([\w-]+)` \| (?:`(.+?)` )?\|", section("Inputs"), re.M)
    assert dict(documented) == DEFAULTS | {"token": "github.token"}


def test_outputs_agree_with_what_is_written_and_the_reference(tmp_path):
    written = run_action(tmp_path, {}, path=ROOT / "examples/pi-run", dry_run="true").outputs
    assert {name: re.sub(r"\|\| \S+ ", "", spec["value"]) for name, spec in ACTION["outputs"].items()} == {
        name: f"${{{{ steps.report.outputs.{name} }}}}" for name in written
    }
    assert set(re.findall(r"^\| `([\w-]+)` \|", section("Outputs"), re.M)) == set(written)


def test_flags_agree_with_the_inputs_and_the_reference():
    commands = build_parser()._subparsers._group_actions[0].choices
    flags = {name: set(re.findall(r"--[\w-]+", parser.format_usage())) for name, parser in commands.items()}
    assert {f"--{name}" for name in DEFAULTS} - flags["publish"] == {"--path", "--token", "--html"}
    documented = {name: set() for name in commands}
    for row_flags, row_commands in re.findall(r"^\| (`--.*?) \| (.*?) \|", section("Command line"), re.M):
        for name in commands if row_commands == "All" else re.findall(r"\w+", row_commands):
            documented[name].update(re.findall(r"--[\w-]+", row_flags))
    assert documented == flags


def test_the_public_api_is_documented():
    assert [name for name in runcost_action.__all__ if not re.search(rf"\b{name}\b", section("Python"))] == []


@pytest.mark.parametrize("text", [*examples("yaml"), *RERUN_WORKFLOWS])
def test_yaml_examples_use_real_inputs_and_outputs(text):
    for step in our_steps(yaml.load(text, yaml.BaseLoader)):
        inputs = step.get("with", {})
        assert set(inputs) <= set(ACTION["inputs"])
        assert inputs.get("fail-on", "never") in FAIL_ON
        parse_settings({name: value for name, value in inputs.items() if "${{" not in value}, [])
        assert set(re.findall(rf"steps\.{step.get('id')}\.outputs\.([\w-]+)", text)) <= set(ACTION["outputs"])


def test_command_examples_parse():
    commands = re.findall(r"run-cost ((?:report|publish|view) [^#\n]*)", "".join(p.values[0] for p in examples("sh")))
    assert len(commands) > 4
    for command in commands:
        build_parser().parse_args(shlex.split(command))


@pytest.mark.parametrize("text", examples("python"))
def test_python_examples_run(text):
    assert "pi-implementation 81423" in subprocess.check_output([sys.executable, "-c", text], cwd=ROOT, text=True)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[path]):
        linked = Path(os.path.normpath(path.parent / target)) if target else path
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
