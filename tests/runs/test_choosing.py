"""Patchmill's runs: which one is reported, and what stands in when its logs are not there."""

import json
import shutil

import pytest

from runcost_action import summarize
from runcost_action.count.saved.reports import dump_report
from runcost_action.errors import InputError, NoUsageError
from tests.logs import FIXTURES, TWO_RUNS, answer, codes, header, write_log, zip_of

FIRST, SECOND, THIRD = "run-2027-01-02T08-45-30-450Z", "run-2027-01-02T08-45-41-486Z", "run-2027-01-03T00-00-00-000Z"
FIRST_COST, SECOND_COST = pytest.approx(0.395411), pytest.approx(0.18303775)


@pytest.fixture
def runs(tmp_path):
    return shutil.copytree(TWO_RUNS / "runs", tmp_path / ".patchmill/runs")


def edit_state(runs, **fields):
    path = runs / "issue-7.json"
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | fields))


def add_finish_only_run(runs):
    result = {"status": "pr-created", "issueNumber": 7, "prUrl": "https://github.com/demo/demo/pull/8"}
    write_log(runs / f"issue-7/{THIRD}.jsonl", {"time": "", "level": "info", "stage": "result", "data": result})
    edit_state(runs, updatedAt="2027-01-03T00:00:00.000Z")


@pytest.mark.parametrize("root", ["../..", "..", ".", "issue-7", f"issue-7/{SECOND}-pi-sessions"])
@pytest.mark.parametrize("packed", [False, True])
def test_any_upload_root_gives_the_newest_run(runs, tmp_path_factory, root, packed):
    folder = (runs / root).resolve()
    report = summarize(zip_of(folder, tmp_path_factory.mktemp("zip") / "logs") if packed else folder)
    assert report.estimated_cost_usd == SECOND_COST
    assert [stage.stage for stage in report.stages] == ["pi-development-environment", "pi-implementation"]
    assert [n.message for n in report.notices] == ["1 earlier run in these logs was left out."] * (SECOND not in root)


def test_a_single_stage_folder_keeps_its_name(runs):
    assert [stage.stage for stage in summarize(runs / f"issue-7/{FIRST}-pi-sessions/pi-plan").stages] == ["pi-plan"]


@pytest.mark.parametrize("name", [FIRST, f"{FIRST}-pi-sessions/", FIRST.removeprefix("run-").lower()])
def test_agent_run_picks_a_run(runs, name):
    assert summarize(runs, agent_run=name).estimated_cost_usd == FIRST_COST


def test_an_unknown_agent_run_lists_the_runs(runs):
    with pytest.raises(InputError, match=f"no run named 'x'.*{SECOND}, {FIRST}"):
        summarize(runs, agent_run="x")


def test_damage_in_a_run_that_is_left_out_does_not_matter(runs):
    write_log(runs / f"issue-7/{FIRST}-pi-sessions/pi-plan/torn.jsonl", header(), b'{"type":"mess')
    assert summarize(runs).complete


def test_the_pull_request_scope_adds_the_issues_runs_and_no_others(runs):
    write_log(runs / "issue-3/run-2026-01-01T00-00-00-000Z-pi-sessions/pi-plan/s.jsonl", header(), answer("a"))
    report = summarize(runs, scope="pull-request")
    assert report.estimated_cost_usd == pytest.approx(0.57844875)
    assert [(run.id, run.estimated_cost_usd) for run in report.runs] == [(FIRST, FIRST_COST), (SECOND, SECOND_COST)]
    assert report.latest.estimated_cost_usd == SECOND_COST


@pytest.mark.parametrize("root", [".", "issue-7", "issue-7/20270102-090000-4f1c"])
def test_the_later_layout_takes_stages_from_its_result(tmp_path, root):
    shutil.copytree(FIXTURES / "patchmill/later-layout.latest", tmp_path / "issue-7/20270102-090000-4f1c")
    write_log(tmp_path / "issue-7/20270101-090000-aaaa/sessions/1/s.jsonl", header(), answer("a"))
    report = summarize(tmp_path / root)
    assert {stage.stage: stage.output_tokens for stage in report.stages} == {"planning": 906, "implementation": 5157}
    assert [run.id for run in report.runs] == ["20270102-090000-4f1c"]


def test_sessions_outside_any_run_are_left_out_with_a_notice(runs):
    write_log(runs.parent / "triage-runs/s.jsonl", header(), answer("a"))
    write_log(runs / "issue-7/console/s.jsonl", header(), answer("b"))
    report = summarize(runs.parent)
    assert (report.estimated_cost_usd, report.complete) == (SECOND_COST, False)
    assert {"outside-run", "console-session"} < set(codes(report))


def test_the_state_file_alone_gives_patchmills_total_with_a_notice(runs):
    report = summarize(runs / "issue-7.json")
    assert report.estimated_cost_usd == SECOND_COST
    assert codes(report) == ["patchmill-total"]
    assert report.runs[0].id == SECOND
    assert report.pull_request == "https://github.com/demo/demo/pull/8"


def test_the_planning_generations_state_file_is_read(tmp_path):
    saved = json.loads((TWO_RUNS / "runs/issue-7.json").read_text(encoding="utf-8"))["runCostReport"]
    phase = {"kind": "implementation", "pullRequest": {"url": "https://h/o/r/pull/2"}}
    state = {"issueNumber": 7, "phases": [{"kind": "spec"}, phase | {"implementation": {"runCostReport": saved}}]}
    report = summarize(write_log(tmp_path / "planning-pr-v1/issues/issue-7.json", state))
    assert (report.estimated_cost_usd, report.pull_request) == (SECOND_COST, "https://h/o/r/pull/2")


def test_logs_win_over_patchmills_saved_figures(runs, tmp_path):
    write_log(tmp_path / "logs/s.jsonl", header(), answer("a"))
    assert summarize(tmp_path / "logs", runs / "issue-7.json").estimated_cost_usd == 0.5


def test_a_run_that_only_finished_uses_the_saved_total_and_is_not_added_twice(runs):
    add_finish_only_run(runs)
    assert summarize(runs).estimated_cost_usd == SECOND_COST
    assert codes(summarize(runs))[0] == "patchmill-total"
    assert summarize(runs, scope="pull-request").estimated_cost_usd == pytest.approx(0.57844875)


@pytest.mark.parametrize("kind", ["finish only", "sessions not uploaded"])
def test_state_with_no_report_and_no_sessions_never_gives_another_runs_figures(runs, kind):
    if kind == "finish only":
        add_finish_only_run(runs)
    else:
        shutil.rmtree(runs / f"issue-7/{SECOND}-pi-sessions")
        (runs / f"issue-7/{SECOND}.jsonl").unlink()
    edit_state(runs, runCostReport=None)
    with pytest.raises(NoUsageError, match="neither its sessions nor a saved cost"):
        summarize(runs)


def saved_state(issue, cost, updated):
    totals = {"promptTokens": issue, "outputTokens": 1, "estimatedCostUsd": cost}
    report = totals | {"stages": [totals | {"stage": "pi-plan", "models": [totals | {"model": "m"}]}]}
    work = {"prUrl": f"https://h/o/r/pull/{issue}", "runCostReport": report}
    return {"issueNumber": issue, "updatedAt": updated, "phases": [{"kind": "implementation", "implementation": work}]}


def test_states_of_several_issues_that_name_no_run_stay_apart(tmp_path):
    older = write_log(tmp_path / "issue-1.json", saved_state(1, 0.25, "2027-01-01T00:00:00Z"))
    newer = write_log(tmp_path / "issue-2.json", saved_state(2, 0.5, "2027-01-02T00:00:00Z"))
    report = summarize(tmp_path)
    assert (report.estimated_cost_usd, report.pull_request) == (0.5, "https://h/o/r/pull/2")
    assert "runs-left-out" in codes(report)
    assert summarize(older, newer, newer).estimated_cost_usd == 0.75


def test_a_state_passed_beside_the_logs_adds_nothing_to_them(runs):
    assert summarize(runs, runs / "issue-7.json", agent_run=FIRST).estimated_cost_usd == FIRST_COST
    add_finish_only_run(runs)
    report = summarize(runs / f"issue-7/{SECOND}-pi-sessions", runs / "issue-7.json")
    assert report.estimated_cost_usd == SECOND_COST


@pytest.mark.parametrize("kind", ["state", "report"])
def test_saved_figures_beside_a_damaged_file_are_a_lower_bound(runs, tmp_path, kind):
    saved = (runs / "issue-7.json").read_bytes() if kind == "state" else dump_report(summarize(runs))
    write_log(tmp_path / "in/whole.json", saved)
    write_log(tmp_path / "in/cut.json", saved[:-20])
    report = summarize(tmp_path / "in")
    assert (report.estimated_cost_usd, report.complete) == (SECOND_COST, False)
    assert "unreadable-log" in codes(report)


def test_a_saved_report_whose_latest_run_does_not_add_up_is_refused(runs, tmp_path):
    saved = json.loads(dump_report(summarize(runs, scope="pull-request")))
    saved["latest"]["promptTokens"] += 1
    with pytest.raises(InputError, match="differs from the sum"):
        summarize(write_log(tmp_path / "report.json", saved))
