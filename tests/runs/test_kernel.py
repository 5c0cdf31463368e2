"""Patchmill's rewrite, and reading every run."""

import shutil

import pytest

from runcost_action import summarize
from runcost_action.files.listing import Source
from runcost_action.load import workers
from runcost_action.load.reading import read_sources
from runcost_action.runs.choosing import Selection
from tests.logs import FIXTURES, TWO_RUNS, answer, codes, header, write_log

PLANNING, IMPLEMENTATION = "20270102-084853-a1b2", "20270102-084855-4f1c"


@pytest.fixture
def runs(tmp_path):
    return shutil.copytree(FIXTURES / "patchmill/kernel-two-runs/runs", tmp_path / "runs")


def read(path, **selection):
    return read_sources([Source(str(path))], Selection(**selection))


def test_the_last_run_with_a_session_is_chosen_and_names_its_pull_request(runs):
    (choice,) = read(runs).choices
    assert choice.run.id == IMPLEMENTATION
    assert choice.run.pr_url == "https://github.com/acme/demo/pull/1"
    assert choice.run.branch == "agent/issue-7-demo"
    assert choice.run.issue == 7
    assert [run.id for run in choice.left_out] == [PLANNING]


def test_the_issues_total_has_its_planning_run_and_no_retro(runs):
    report = summarize(runs, scope="pull-request")
    assert report.estimated_cost_usd == pytest.approx(0.3239755)
    assert [stage.stage for stage in report.stages] == ["planning", "implementation"]
    assert [run.id for run in report.runs] == [PLANNING, IMPLEMENTATION]
    assert report.complete is True
    assert codes(report) == ["outside-run"]


def test_the_planning_pull_request_chooses_the_planning_run(runs):
    assert read(runs, pull_request=("acme/demo", 2)).choices[0].run.id == PLANNING


def test_a_killed_run_takes_its_phase_from_its_history(runs):
    folder = runs / "issue-7" / IMPLEMENTATION
    (folder / "result.json").unlink()
    history = (folder / "history.jsonl").read_bytes()
    write_log(folder / "history.jsonl", history[: history.index(b'"kind":"session"') + 120])
    report = summarize(runs)
    assert [stage.stage for stage in report.stages] == ["implementation"]
    assert report.outcome == "unfinished"
    assert report.pull_request == "https://github.com/acme/demo/pull/1"


def test_a_runs_own_start_time_wins_over_the_local_time_in_its_id(runs):
    folder = runs / "issue-7" / PLANNING
    folder.rename(folder.with_name("20270102-184853-a1b2"))
    assert read(runs).choices[0].run.id == IMPLEMENTATION


def test_every_run_leaves_nothing_out(runs):
    shutil.copytree(TWO_RUNS / "runs/issue-7", runs / "issue-8")
    write_log(runs / "issue-7/console/s.jsonl", header(), answer("b"))
    reading = read(runs, every_run=True)
    assert reading.choices[0].left_out == []
    assert len(reading.choices[0].counted_with) == 4
    outside = {session.stage for session in reading.sessions[0] if session.usage and not session.run}
    assert outside == {"retros", "Agent run"}


def test_every_run_reads_logs_that_grow_or_vanish(tmp_path, monkeypatch):
    first, scan = write_log(tmp_path / "a.jsonl", header(), answer("a")), workers.scan
    second = write_log(tmp_path / "b.jsonl", header(1), answer("b"))

    def scan_and_change(piece):
        scanned = scan(piece)
        write_log(first, header(), answer("a"), answer("c"))
        second.unlink(missing_ok=True)
        return scanned

    monkeypatch.setattr(workers, "scan", scan_and_change)
    reading = read(tmp_path, every_run=True)
    assert [len(session.usage) for session in reading.sessions[0]] == [1]
    assert [damage.file.name for damage in reading.damage] == ["b.jsonl"]
