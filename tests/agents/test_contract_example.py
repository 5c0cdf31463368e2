"""Follows CONTRIBUTING's steps for adding an agent, in a copy of the project."""

import shutil
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


def test_the_example_agent_passes_the_contract(tmp_path):
    guide = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8").partition("## Adding an agent")[2]
    log, reader, entry, totals, *_ = (token.content for token in MarkdownIt().parse(guide) if token.type == "fence")
    for folder in ("runcost_action", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("node_modules"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    agents, samples = tmp_path / "runcost_action/agents", tmp_path / "tests/fixtures/agents"
    (agents / "quill.py").write_text(reader, encoding="utf-8")
    registry = (agents / "registry.py").read_text(encoding="utf-8")
    (agents / "registry.py").write_text(registry.replace("\nAGENTS = (\n", f"\nAGENTS = (\n{entry}"), encoding="utf-8")
    (samples / "quill-plain").mkdir()
    (samples / "quill-plain/log.jsonl").write_text(log, encoding="utf-8")
    (samples / "quill-plain.expected.json").write_text(totals, encoding="utf-8")

    tests = ["tests/agents/test_contract.py", "tests/agents/test_samples.py"]
    command = [sys.executable, "-m", "pytest", "-v", *tests, "-k", "quill"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "test_every_agent_has_a_sample[quill] PASSED" in done.stdout
    assert "test_a_sample_matches_its_ledger[quill-plain] PASSED" in done.stdout
