import json
from pathlib import Path

import jsonschema
import pytest

from runcost_action import summarize
from runcost_action.count.saved import dump_report, report_schema
from runcost_action.errors import InputError
from tests.logs import FIXTURES, TWO_RUNS, write_log

SCHEMA = Path(__file__).parents[2] / "docs/report.schema.json"


@pytest.mark.parametrize(
    "sample", ["patchmill/two-runs/runs", "pi/odd-text.latest", "acp/factory-two-currencies.jsonl"]
)
def test_a_saved_report_fits_the_schema_and_reads_back_whole(tmp_path, sample):
    report = summarize(FIXTURES / sample, scope="pull-request")
    jsonschema.validate(json.loads(dump_report(report)), json.loads(SCHEMA.read_text(encoding="utf-8")))
    assert summarize(write_log(tmp_path / "report.json", dump_report(report))) == report


def test_the_published_schema_is_the_models():
    assert json.loads(SCHEMA.read_text(encoding="utf-8")) == json.loads(report_schema()), (
        "Regenerate it: see CONTRIBUTING.md."
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"promptTokens": 106834', '"promptTokens": 106835'),
        ('"estimatedCostUsd": 0.18303775', '"estimatedCostUsd": 0.18303776'),
        ('"estimatedCostUsd": 0.0219145', '"estimatedCostUsd": 0.5'),
        ('"estimatedCostUsd": 0.0219145', '"estimatedCostUsd": null'),
        ('"outputTokens": 856', '"outputTokens": -856'),
        ('"model": "atlas-small"', '"model": 3'),
    ],
)
@pytest.mark.parametrize("kind", ["ours", "patchmill's"])
def test_a_report_whose_totals_are_not_its_rows_is_refused(tmp_path, kind, old, new):
    state = TWO_RUNS / "runs/issue-7.json"
    text = dump_report(summarize(state)).decode() if kind == "ours" else state.read_text(encoding="utf-8")
    assert old in text
    with pytest.raises(InputError, match="is not valid"):
        summarize(write_log(tmp_path / "saved.json", text.replace(old, new).encode()))


def test_float_noise_in_a_total_is_accepted(tmp_path):
    text = (TWO_RUNS / "runs/issue-7.json").read_bytes().replace(b"0.18303775", b"0.1830377500001")
    assert summarize(write_log(tmp_path / "issue-7.json", text)).estimated_cost_usd == 0.1830377500001


def test_a_newer_format_and_a_cut_report_are_refused_by_name(tmp_path):
    text = dump_report(summarize(TWO_RUNS / "runs"))
    with pytest.raises(InputError, match="format version 3"):
        summarize(write_log(tmp_path / "r.json", text.replace(b'"version": 2', b'"version": 3')))
    with pytest.raises(InputError, match=r"r\.json.*a saved report"):
        summarize(write_log(tmp_path / "r.json", text[:900]))


def test_saved_reports_of_a_matrix_add_up_and_copies_do_not(tmp_path):
    for name, sample in (("a", "plain.latest"), ("copy", "plain.latest"), ("b", "plain.pinned")):
        write_log(tmp_path / f"{name}.json", dump_report(summarize(FIXTURES / "pi" / sample)))
    assert summarize(tmp_path).output_tokens == 7980 + 8700


def holds(opened, stored):
    """Whether every stored value is still there. Later formats add fields."""
    if isinstance(stored, dict):
        return all(holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


def test_a_report_of_format_version_1_opens_whole():
    stored = FIXTURES / "version-1/report.json"
    saved = json.loads(stored.read_text(encoding="utf-8"))
    assert saved.pop("checkpoints") == {"prCostSummaryUpdated": True}
    assert holds(json.loads(dump_report(summarize(stored))), saved)
