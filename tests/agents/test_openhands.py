"""OpenHands, beyond what its samples' ledgers check."""

import json

import pytest

from tests.agents.narrated import said, sessions
from tests.agents.samples import SAMPLES, by_model, by_stage, figures, recorded, true_figures, upload
from tests.logs import codes, write_log


def state_in(folder):
    (path,) = folder.glob("conversations/*/base_state.json")
    return path, json.loads(path.read_bytes())


def test_a_subagent_counts_from_its_parents_state_alone(tmp_path):
    report = recorded(upload(tmp_path, {"base_state.json": "openhands-subagent/conversations/*/base_state.json"}))
    assert figures(report) == true_figures("openhands-subagent")
    assert report.complete


def test_the_output_decides_the_stage(tmp_path):
    report = recorded(upload(tmp_path, {"build": "openhands-stdout", "home": "openhands-subagent"}))
    assert by_stage(report) == {"build": (64_703, 3_055)}
    assert report.complete


def test_events_of_responses_that_were_never_saved_make_a_lower_bound(tmp_path):
    places = {"conversations/a/events": "openhands-resume/build/conversations/*/events"}
    places["conversations/a/base_state.json"] = "openhands-resume/plan/conversations/*/base_state.json"
    assert "no-usage" in codes(recorded(upload(tmp_path, places)))


def test_the_context_window_shows_where_a_resume_changed_the_model():
    assert by_model(recorded(SAMPLES / "openhands-resume/build"))["gpt-4.1"][:2] == (19_610, 1_303)


def test_a_change_of_model_that_cannot_be_placed_is_noted(tmp_path):
    _, state = state_in(SAMPLES / "openhands-resume/plan")
    state["agent"]["llm"]["model"] = "anthropic/claude-opus-4-6"
    write_log(tmp_path / "base_state.json", state)
    assert codes(recorded(tmp_path)) == ["openhands-model-changed"]


def test_the_issue_resolvers_output_is_read(tmp_path):
    _, state = state_in(SAMPLES / "openhands-resume/plan")
    line = {"issue": {"number": 7}, "git_patch": "", "metrics": state["stats"]["usage_to_metrics"]["agent"]}
    write_log(tmp_path / "output.jsonl", line)
    assert figures(recorded(tmp_path)) == (32_029, 1_378, 0.08733465)


def test_each_conversation_is_told_from_its_event_files():
    main, subagent = sessions(SAMPLES / "openhands-subagent")
    assert said(main)[0] == ("prompt", "Fix the tests [[main]]")
    assert said(subagent)[0] == ("prompt", "Survey the repo [[sub]]")
    assert main.tool_calls == 2
    assert subagent.tool_calls == 1


@pytest.mark.parametrize(
    "model", ["https://me:secret@host/v1", "openai//home/secret/m.gguf", "vertex_ai/projects/secret/m"]
)
def test_no_location_in_a_models_name_is_published(tmp_path, model):
    path, _ = state_in(SAMPLES / "openhands-resume/plan")
    write_log(tmp_path / "base_state.json", path.read_bytes().replace(b"anthropic/claude-sonnet-4-6", model.encode()))
    assert "secret" not in repr(recorded(tmp_path))


def test_a_prompt_count_that_holds_cache_reads_but_no_writes_counts_each_once(tmp_path):
    counts = {"prompt_tokens": 5000, "completion_tokens": 10, "cache_read_tokens": 4990, "cache_write_tokens": 300}
    metrics = {"token_usages": [counts | {"response_id": "a"}], "accumulated_token_usage": counts}
    write_log(tmp_path / "output.jsonl", {"issue": {}, "git_patch": "", "metrics": metrics})
    assert recorded(tmp_path).prompt_tokens == 5300


@pytest.mark.parametrize("metrics", [None, {"accumulated_cost": 0.4, "costs": [{"cost": 0.4}]}], ids=["crash", "old"])
def test_a_resolvers_line_without_token_counts_makes_a_lower_bound(tmp_path, metrics):
    write_log(tmp_path / "output.jsonl", {"issue": {}, "git_patch": "", "metrics": metrics, "error": "It broke."})
    assert not recorded(upload(tmp_path, {"home": "openhands-subagent"})).complete
