"""Cline, beyond what its samples' ledgers check."""

import pytest

from tests.agents.narrated import entries, said, sessions
from tests.agents.samples import SAMPLES, by_stage, figures, recorded, true_figures, upload
from tests.logs import codes, write_log

LINES = (SAMPLES / "cline-stream-subagent/run.jsonl").read_bytes().splitlines(keepends=True)
STORED = "cline-sessions/sessions/*"


def test_the_output_adds_its_reasoning_tokens_to_the_stored_session(tmp_path):
    report = recorded(upload(tmp_path, {"build": "cline-stream-subagent", "home": "cline-sessions"}))
    assert figures(report) == true_figures("cline-stream-subagent")
    assert list(by_stage(report)) == ["build"]
    assert codes(report) == []


@pytest.mark.parametrize("cut", range(4, len(LINES), 4))
@pytest.mark.parametrize("part", ["start", "end"])
def test_part_of_the_output_adds_no_response_to_the_stored_session(tmp_path, part, cut):
    write_log(tmp_path / "run.jsonl", b"".join(LINES[:cut] if part == "start" else LINES[cut:]))
    report = recorded(upload(tmp_path, {"home": "cline-sessions"}))
    assert report.prompt_tokens == 65_391
    assert report.output_tokens == 3_176 or not report.tokens_complete


def test_a_summary_that_exceeds_the_messages_makes_a_lower_bound(tmp_path):
    places = {"a.json": f"{STORED}/*dp.json", "a.messages.json": f"{STORED}/*dp.messages.json"}
    assert "cline-messages-missing" in codes(recorded(upload(tmp_path, places)))


def test_a_subagent_that_no_file_has_makes_a_lower_bound(tmp_path):
    assert "subagent-missing" in codes(recorded(upload(tmp_path, {"a.messages.json": f"{STORED}/*dp.messages.json"})))


@pytest.mark.parametrize("case", ["cline-sessions", "cline-stream-subagent"])
def test_either_log_gives_a_transcript(case):
    main, subagent = sessions(SAMPLES / case)
    assert said(subagent)[-1] == ("text", "Done.")
    assert [entry.label for entry in entries(main) if hasattr(entry, "label")] == [
        "run_commands ls",
        "spawn_agent Survey the repo [[sub]]",
    ]


def test_a_retry_in_the_same_file_does_not_hide_the_killed_process(tmp_path):
    write_log(tmp_path / "run.jsonl", (SAMPLES / "cline-stream-killed/run.jsonl").read_bytes() + b"".join(LINES))
    report = recorded(tmp_path)
    assert report.prompt_tokens == 21_097 + 65_391
    assert "killed" in codes(report)
