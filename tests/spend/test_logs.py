import shutil
from typing import get_args

import pytest

from runcost_action import RunCostError, summarize, summarize_spending
from runcost_action.count.saved.reports import dump_report
from runcost_action.spend.spending import Grouping
from tests.logs import FIXTURES, TWO_RUNS, answer, codes, header, write_log
from tests.spend.months import Spent, sums, true_sums

RUNS = [
    Spent("2026-11-30T23:30", 1),
    Spent("2026-12-01T00:30", 2, model="bolt"),
    Spent("2026-12-31T12:00", 4, stage="review"),
    Spent("2027-01-01T12:00", 8),
]


@pytest.fixture
def logs(tmp_path):
    for run in RUNS:
        run.write(tmp_path / "logs")
    return tmp_path / "logs"


@pytest.mark.parametrize("by", ["day", "week", "month", "model", "stage", "agent", "pr"])
def test_each_grouping_has_the_true_sums(logs, by):
    assert sums(summarize_spending(logs, by=by)) == true_sums(RUNS, by)


def test_a_week_belongs_to_the_year_of_its_thursday(logs):
    assert sums(summarize_spending(logs, by="week")) == {"2026-W49": 3, "2026-W53": 12}


def test_days_are_local(logs, time_zone):
    time_zone("NPT-5:45")
    assert sums(summarize_spending(logs, by="month")) == {"2026-12": 7, "2027-01": 8}


def test_both_ends_of_the_period_are_included(logs):
    spending = summarize_spending(logs, since="2026-12-01", until="2026-12-31")
    assert spending.estimated_cost_usd == 6
    assert spending.runs == 2


def test_an_empty_period_costs_nothing(logs):
    spending = summarize_spending(logs, until="2020-01")
    assert spending.estimated_cost_usd == 0
    assert spending.groups == ()


def test_a_session_is_dated_response_by_response(tmp_path):
    first, second = answer("a", cost=1), answer("b", cost=2) | {"timestamp": "2026-07-20T01:00:00.000Z"}
    spending = summarize_spending(write_log(tmp_path / "s.jsonl", header(), first, second))
    assert sums(spending) == {"2026-07-19": 1, "2026-07-20": 2}
    assert spending.runs == 1


@pytest.mark.parametrize("folder", ["agents", "pi/subagent-fork.latest", "acp/factory-two-currencies.jsonl"])
def test_every_grouping_has_the_reports_total(folder):
    report = summarize(FIXTURES / folder, allow_partial=True)
    for by in get_args(Grouping):
        spending = summarize_spending(FIXTURES / folder, by=by)
        assert spending.complete == report.complete
        assert spending.prompt_tokens == report.prompt_tokens
        assert sum(group.prompt_tokens or 0 for group in spending.groups) == (report.prompt_tokens or 0)
        assert sum(cost.amount for group in spending.groups for cost in group.costs) == pytest.approx(
            sum(cost.amount for cost in report.costs)
        )


def test_no_run_is_left_out_and_a_blocked_run_joins_its_issues_pull_request():
    assert sums(summarize_spending(TWO_RUNS, by="pr")) == {"8": pytest.approx(0.5784, abs=5e-5)}


def test_subagents_count_for_their_main_session():
    (group,) = summarize_spending(FIXTURES / "pi/subagent-fresh.latest", by="session").groups
    assert group.runs == 1


def test_saved_reports_add_up_with_logs_and_each_run_counts_once(tmp_path):
    for number, run in enumerate(RUNS):
        write_log(tmp_path / f"all/{number}.json", dump_report(summarize(run.write(tmp_path / str(number)))))
    RUNS[0].write(tmp_path / "all")
    spending = summarize_spending(tmp_path / "all")
    assert sums(spending) == true_sums(RUNS, "day")
    assert spending.runs == len(RUNS)


def test_a_report_of_format_1_is_undated_and_never_dropped():
    saved = FIXTURES / "version-1/report.json"
    spending = summarize_spending(saved, since="2030-01")
    assert sums(spending) == {None: pytest.approx(summarize(saved).estimated_cost_usd)}
    assert "undated" in codes(spending)


def test_a_damaged_log_marks_the_total(logs):
    write_log(logs / "build/torn.jsonl", header(), b'{"type":"mess\n', answer("z", cost=16))
    spending = summarize_spending(logs)
    assert spending.estimated_cost_usd == 31
    assert not spending.complete


def test_with_no_input_the_agents_own_log_folders_are_read(tmp_path, monkeypatch):
    home = tmp_path / "home"
    RUNS[0].write(home / ".pi/agent/sessions")
    RUNS[1].write(home / ".pi/agent")  # Beside the log folder, where the credentials are.
    codex = shutil.copytree(FIXTURES / "agents/codex-rollout-compact", tmp_path / "elsewhere/sessions")
    monkeypatch.setenv("CODEX_HOME", str(codex.parent))
    by_agent = {group.key: group.prompt_tokens for group in summarize_spending(by="agent").groups}
    assert by_agent == {"Pi": 100_023, "Codex": summarize(codex).prompt_tokens}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "No agent keeps its logs in"), ({"by": "year"}, "one of: day, week"), ({"ledger": "x"}, "`repo`")],
)
def test_refusals(arguments, message):
    with pytest.raises(RunCostError, match=message):
        summarize_spending(**arguments)
