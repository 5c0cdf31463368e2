"""Logs that the real agents wrote, against the ledger of the server that answered them."""

from collections import Counter

import pytest

from runcost_action import summarize
from runcost_action.errors import NoUsageError, RunCostError
from tests.agents.samples import SAMPLES, by_stage, copy, recorded, sample_path, tokens
from tests.logs import answer, cases, codes, expected, header, write_log

# Codex labels the compaction at a change of model with the new model, though the old one did it.
RELABELLED = {"codex-both-resume-fork": ("gpt-5.5", "gpt-6-sol", (536, 15))}
# No log names these models: opencode 2 leaves its title's out, Kilo's output names none, nor does a killed Cline's.
UNNAMED = {
    "cline-stream-killed": "claude-sonnet-4-6",
    "opencode2-plain": "claude-haiku-5-5",
    "kilo-run": "claude-sonnet-4-6",
}
ALIASES = {"custom:sonnet-0": "claude-sonnet-4-6"}  # Droid knows a custom model only by the user's name for it.
ROUNDING = 5e-5  # The true costs of the messy inputs have four decimals.


def due(totals):
    return totals["promptTokens"], totals["outputTokens"]


def due_in_logs(want):
    return due(want | want.get("inLogs", {}))


WITH_USAGE = [case for case in cases("agents") if due_in_logs(expected("agents", case))[0]]


def split_by_model(report):
    split = Counter()
    for row in (row for stage in report.stages for row in stage.models if row.prompt_tokens):
        model = ALIASES.get(row.model, row.model)
        split.update({(model, 0): row.prompt_tokens, (model, 1): row.output_tokens})
    return split


def split_due(case, want):
    rows = {"Unknown model" if UNNAMED.get(case) == model else model: row for model, row in want["models"].items()}
    split = Counter({(model, i): n for model, row in rows.items() for i, n in enumerate(due(row))})
    if case in RELABELLED:
        old, new, moved = RELABELLED[case]
        split.subtract({(old, i): n for i, n in enumerate(moved)})
        split.update({(new, i): n for i, n in enumerate(moved)})
    return split


@pytest.mark.parametrize("case", cases("agents"))
def test_a_sample_matches_its_ledger(case):
    want = expected("agents", case)
    if case not in WITH_USAGE:
        with pytest.raises(NoUsageError, match="Give run-cost"):
            recorded(SAMPLES / case)
        return
    report = recorded(SAMPLES / case)
    assert tokens(report) == due_in_logs(want)
    assert report.estimated_cost_usd == pytest.approx(want["recordedCostUsd"], abs=1e-8)
    if "stages" in want:
        assert by_stage(report) == {name: due(stage) for name, stage in want["stages"].items()}
    split = split_by_model(report)
    if "model unknown" in want.get("shouldWarn", ""):
        assert {model for model, _ in split} == {"Unknown model"}
    elif "inLogs" in want:
        assert split <= split_due(case, want)
    else:
        assert split == split_due(case, want)
    if want.get("shouldWarn") in ("no cost recorded", "no price for the model"):
        assert "no-cost" in codes(report)
    elif "shouldWarn" in want:
        assert set(codes(report)) - {"no-cost"}


@pytest.mark.parametrize("case", cases("field"))
def test_a_messy_input_gives_one_of_the_results_that_it_allows(case):
    want = expected("field", case)
    if want.get("estimate"):
        pytest.importorskip("genai_prices")
    try:
        report = summarize(sample_path("field", case), estimate_missing_cost=want.get("estimate", False))
    except RunCostError:
        assert "refused" in want["accept"]
        return
    got = {"promptTokens": report.prompt_tokens, "outputTokens": report.output_tokens}
    got["estimatedCostUsd"] = report.estimated_cost_usd
    shortfalls = [true - (got[name] or 0) for name, true in want["truth"].items()]
    is_exact = all(abs(shortfall) <= ROUNDING for shortfall in shortfalls)
    is_marked = not (report.complete if "estimatedCostUsd" in want["truth"] else report.tokens_complete)
    holds = {
        "exact": is_exact,
        "complete": is_exact and not is_marked,
        "lower bound": is_marked and min(shortfalls) >= -ROUNDING,
    }
    assert any(holds.get(result) for result in want["accept"]), (got, is_marked)


def test_three_agents_in_one_upload_give_their_sum(tmp_path):
    write_log(tmp_path / "plan/session.jsonl", header(), answer("a1"))
    copy("claude-both/*", tmp_path / "build")
    copy("codex-both/*", tmp_path / "review")
    claude, codex = expected("agents", "claude-both"), expected("agents", "codex-both")
    report = recorded(tmp_path)
    assert by_stage(report) == {"plan": (123, 10), "build": due(claude), "review": due(codex)}
    assert report.prompt_tokens == 123 + claude["promptTokens"] + codex["promptTokens"]
    assert report.estimated_cost_usd == pytest.approx(0.5 + claude["recordedCostUsd"])
    assert report.agents == ("Claude Code", "Codex", "Pi")


def test_no_folder_of_an_agents_own_is_a_stage(tmp_path):
    for case in ("claude-transcript-subagent", "codex-action", "gemini-chats"):
        copy(f"{case}/*", tmp_path)
    assert list(by_stage(recorded(tmp_path))) == ["Agent run"]
