from runcost_action.agents.shared.counts import Counts
from runcost_action.agents.shared.session import Session
from runcost_action.count.dedupe import count_once

FIRST, SECOND = Counts(900, 0, 0, 40), Counts(100, 900, 0, 70)
DAY = 24 * 60 * 60 * 1000


def session(agent, *spent, at=1000, cost=None, model="gpt-5", kind="response", stage=""):
    usages = [
        (counts + Counts(cost=cost)).usage(f"{agent} {n}", model, at=at, kind=kind) for n, counts in enumerate(spent)
    ]
    return [Session(file=None, stage=stage, agent=agent, usage=usages, observer=agent == "proxy")]


def counted(*logs):
    """Tokens, cost and whether it is marked."""
    sessions = count_once(list(logs)).sessions
    usages = [usage for session in sessions for usage in session.usage]
    total = sum(map(Counts.of, usages), Counts())
    return total.tokens, total.cost, any(session.caveats for session in sessions)


def test_a_response_in_both_logs_counts_once_with_the_cost_that_either_has():
    assert counted(session("proxy", FIRST, SECOND, cost=0.5), session("agent", FIRST)) == (2010, 1.0, False)


def test_a_total_is_the_same_spending_as_responses_that_add_up_to_it():
    own = session("agent", FIRST + SECOND, at=None, model=None, kind="sum")
    assert counted(own, session("proxy", FIRST, SECOND, cost=0.5)) == (2010, 1.0, False)


def test_a_total_that_differs_gives_the_larger_side_as_a_lower_bound():
    own = session("agent", FIRST + FIRST, at=None, kind="sum")
    assert counted(own, session("proxy", FIRST, SECOND)) == (2010, None, True)


def test_responses_of_another_day_or_model_are_added():
    assert counted(session("agent", FIRST, at=DAY), session("proxy", FIRST)) == (1880, None, False)
    assert counted(session("agent", FIRST, model="claude-x"), session("proxy", SECOND)) == (2010, None, False)


def test_other_responses_on_the_same_model_are_added():
    assert counted(session("agent", FIRST), session("proxy", SECOND)) == (2010, None, False)


def test_a_different_total_in_another_stage_is_added():
    own = session("agent", FIRST + FIRST, at=None, kind="sum", stage="review")
    assert counted(own, session("proxy", FIRST, SECOND)) == (3890, None, False)


def test_a_response_whose_output_one_log_shortens_counts_once():
    assert counted(session("agent", SECOND), session("proxy", Counts(100, 900, 0, 50))) == (1070, None, False)
