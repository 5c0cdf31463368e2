import json

import pytest

from runcost_action import summarize
from runcost_action.count.budget import judge, parse_budget
from runcost_action.count.saved.reports import dump_report
from runcost_action.errors import SettingError
from runcost_action.publish.options import Options, verdict_on
from runcost_action.render.verdict import budget_lines
from tests.logs import FIXTURES, answer, write_log


def verdict(report, text):
    return judge(parse_budget(text), report, report)


@pytest.fixture
def report(tmp_path):
    write_log(tmp_path / "pi-plan/s.jsonl", answer("a", cost=0.1), answer("b", cost=0.2))
    write_log(tmp_path / "code_review/s.jsonl", answer("c", cost=2))
    return summarize(tmp_path)


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        ("", {}),
        *((text, {"total": 5}) for text in ("5", " $5.00 ", "$ 5", "5 USD", "5$", "5.", "{total: 5}", "total: '$5'")),
        ("$1,250.50", {"total": 1250.5}),
        ("0", {"total": 0}),
        ("010", {"total": 10}),
        ("total: $5\r\n\r\npi-plan: .5  # small\r\n", {"total": 5, "pi-plan": 0.5}),
        ('{"total": 5, "Code review": 1}', {"total": 5, "Code review": 1}),
    ],
)
def test_budgets_as_people_type_them(text, budget):
    assert parse_budget(text) == budget


@pytest.mark.parametrize(
    "text",
    [
        "five",
        "-1",
        "5,50",
        "0,500",
        "€5",
        "nan",
        "inf",
        "1e3",
        "{total: }",
        "{total: [1]}",
        "{total:5}",
        "a: 1\nA: 2",
        "- a: 1",
        "{a: 1",
    ],
)
def test_a_mistyped_budget_says_what_is_allowed(text):
    with pytest.raises(SettingError, match=r"such as 5 or \$5\.00"):
        parse_budget(text)


@pytest.mark.parametrize(
    ("text", "standing"),
    [
        ("2.3", "within"),
        ("2.2999", "over"),
        ("{pi-plan: 0.3}", "within"),
        ("{Total: 9, planning: 0.29}", "over"),
        ("{Code review: 1}", "over"),
        ("{code_review: 2, pi-implementation: 0}", "within"),
    ],
)
def test_exactly_on_budget_is_within_it(report, text, standing):
    assert verdict(report, text).standing == standing


def test_an_unknown_stage_lists_the_stages_and_is_not_within_budget(report):
    judged = verdict(report, "{total: 9, pi-plna: 1}")
    assert judged.standing == "unknown"
    assert "'pi-plna'. Use one of: total, pi-plan, code_review." in str(judged.mistake)


@pytest.mark.parametrize("sample", ["pi/torn-line.pinned", "pi/odd-text.latest", "acp/factory-two-currencies.jsonl"])
def test_an_uncertain_cost_can_be_over_budget_but_never_within_it(sample):
    report = summarize(FIXTURES / sample, allow_partial=True)
    assert verdict(report, "1000").standing == "unknown"
    assert verdict(report, "0.001").standing == "over"


class TestAResumedResult:
    """The three processes print $0.0756, $0.1268 and $0.1823. They spent $0.0756, $0.0512 and $0.0554."""

    LOGS = FIXTURES / "sequences/claude-resumed-json"

    def line(self, report, text, **options):
        return budget_lines(verdict_on(Options(budget=parse_budget(text), **options), report))[0]

    @pytest.mark.parametrize(
        ("name", "budget", "line"),
        [
            ("build", "0.13", "Within budget: total $0.1268 of $0.13."),
            ("build", "0.06", "Budget not confirmed: total at least $0.0512 of $0.06."),
            ("build", "Agent run: 0.06", "Budget not confirmed: Agent run at least $0.0512 of $0.06."),
            ("build", "0.05", "Over budget: total $0.1268 of $0.05."),
            ("review", "0.06", "Budget not confirmed: total at least $0.0437 of $0.06."),
            ("plan", "0.07", "Over budget: total $0.0756 of $0.07."),
            ("", "0.18", "Over budget: total $0.1823 of $0.18."),
        ],
    )
    def test_earlier_spending_alone_does_not_exceed_a_budget(self, name, budget, line):
        assert self.line(summarize(self.LOGS / name), budget) == line

    def test_earlier_spending_counts_for_the_pull_request(self):
        assert self.line(summarize(self.LOGS / "build"), "0.06", whole_pull_request=True).startswith("Over")

    @pytest.mark.parametrize("change", [{"subagent_stats": {"spawned": 1, "completed": 1}}, {"duration_ms": 3000}])
    def test_a_total_that_the_process_may_have_spent_itself_counts_whole(self, tmp_path, change):
        result = json.loads((self.LOGS / "build/output.json").read_bytes()) | change
        assert self.line(summarize(write_log(tmp_path / "out.json", result)), "0.12").startswith("Over")


def test_a_stored_resume_with_no_figures_takes_nothing_off(tmp_path):
    saved = json.loads(dump_report(summarize(FIXTURES / "sequences/claude-resumed-json/plan")))
    saved["runs"][0]["spans"].append({"cells": [], "session": "abcdefgh", "carriedCost": 1.0})
    (tmp_path / "report.json").write_text(json.dumps(saved))
    (check,) = verdict_on(Options(budget={"total": 0.01}), summarize(tmp_path / "report.json")).checks
    assert check.standing == "over"
