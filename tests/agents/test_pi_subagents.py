import shutil

import pytest

from runcost_action import summarize
from tests.agents import narrated
from tests.logs import FIXTURES, answer, at, cases, codes, expected, header, usage, write_log

CASES = [case for case in cases("pi") if case.startswith(("subagent-", "child-"))]


def result(details, second=9, tool="subagent", **fields):
    message = {"role": "toolResult", "toolCallId": f"call-{second}", "toolName": tool, "details": details, **fields}
    return {"type": "message", "id": f"r{second}", "timestamp": at(second), "message": message}


def child(cost=2, **fields):
    return {"agent": "scout", "model": "vendor/small:high", "usage": usage() | {"cost": cost}} | fields


def parent(tmp_path, *results):
    return write_log(tmp_path / "parent.jsonl", header(), answer("a", 1), *results, answer("z", 20))


def titled(run, number):
    return {"type": "session_info", "id": "t", "name": f"subagent-scout-{run}-{number}"}


def copy_of(case, tmp_path):
    return shutil.copytree(FIXTURES / "pi" / case, tmp_path / "logs")


@pytest.mark.parametrize("case", CASES)
def test_every_subagent_has_its_parent_and_the_call_that_started_it(case):
    sessions = narrated.sessions(FIXTURES / "pi" / case)
    by_id = {session.id: session for session in sessions}
    children = [session for session in sessions if session.subagent]
    assert children
    for session in children:
        with by_id[session.parent].file.open() as log:
            assert f'"id":"{session.started_by}"'.encode() in log.read()


def test_a_grandchild_belongs_to_the_child_that_started_it():
    sessions = narrated.sessions(FIXTURES / "pi/subagent-fresh.latest")
    names = {session.id: session.name for session in sessions}
    assert [names[session.parent] for session in sessions if session.parent].count("Subagent lead") == 1


@pytest.mark.parametrize("case", CASES)
def test_losing_any_one_subagent_is_marked_and_never_counts_too_much(case, tmp_path):
    logs = copy_of(case, tmp_path)
    for transcript in logs.rglob("*_transcript.jsonl"):
        transcript.unlink()
    for log in [path for path in logs.rglob("*.jsonl") if not path.name.startswith("parent-")]:
        hidden = log.rename(tmp_path / "hidden")
        report = summarize(logs)
        assert codes(report) == ["pi-subagent-missing"]
        assert report.estimated_cost_usd <= expected("pi", case)["estimatedCostUsd"] + 1e-9
        hidden.rename(log)
    assert summarize(logs).complete is not case.startswith("child-elsewhere")


def test_a_missing_subagent_is_counted_from_its_parents_record():
    report = summarize(FIXTURES / "field/pi-one-subagent-missing")
    assert report.estimated_cost_usd == pytest.approx(expected("pi", "subagent-fresh.latest")["estimatedCostUsd"])
    assert not report.complete


@pytest.mark.parametrize("tool", ["subagent", "task"])
def test_subagents_without_logs_become_steps_of_their_own(tmp_path, tool):
    log = parent(tmp_path, result({"results": [child(2), child(4)]}, tool=tool, usage=usage(6)))
    shutil.copy(log, tmp_path / "copy.jsonl")
    report = summarize(tmp_path)
    assert [(step.model, step.cost.amount) for step in report.steps] == [("gpt-5.5", 1), ("small", 2), ("small", 4)]
    assert codes(report) == ["pi-subagent-missing"]


def test_subagents_that_share_a_run_are_found_one_by_one(tmp_path):
    parent(tmp_path, result({"runId": "0123abcd", "results": [child(2), child(4)]}))
    write_log(tmp_path / "second.jsonl", header(3), titled("0123abcd", 2), answer("b", 4, cost=4))
    assert summarize(tmp_path).estimated_cost_usd == 7
    assert not summarize(tmp_path).complete
    write_log(tmp_path / "first.jsonl", header(2), titled("0123abcd", 1), answer("c", 4, cost=2))
    assert summarize(tmp_path).estimated_cost_usd == 7
    assert summarize(tmp_path).complete


@pytest.mark.parametrize(("tokens", "complete"), [(100, True), (99, False)])
def test_an_unnamed_log_from_the_time_of_the_call_is_never_counted_twice(tmp_path, tokens, complete):
    parent(tmp_path, result({"results": [child(2)]}))
    write_log(tmp_path / "other.jsonl", header(3), answer("b", 4, cost=2, input=tokens))
    report = summarize(tmp_path)
    assert report.estimated_cost_usd == 3
    assert report.complete is complete


def test_a_subagent_that_lost_its_header_is_known_by_its_time_and_figures(tmp_path):
    parent(tmp_path, result({"results": [child(2)]}))
    write_log(tmp_path / "other.jsonl", answer("b", 4, cost=2))
    report = summarize(tmp_path)
    assert (report.estimated_cost_usd, report.complete) == (3, True)


def test_a_log_with_less_than_its_parent_recorded_is_a_lower_bound(tmp_path):
    parent(tmp_path, result({"results": [child(sessionFile="/sessions/kid.jsonl")]}))
    write_log(tmp_path / "kid.jsonl", header(3), answer("b", 4, input=1))
    assert codes(summarize(tmp_path)) == ["pi-subagent-missing"]


def test_a_background_job_that_nobody_waited_for_needs_some_subagents_log(tmp_path):
    parent(tmp_path, result({"asyncId": "0123abcd", "results": []}))
    assert not summarize(tmp_path).complete
    write_log(tmp_path / "kid.jsonl", header(10), titled("89abcdef", 1), answer("b", 11))
    assert summarize(tmp_path).complete


@pytest.mark.parametrize(
    ("record", "complete"),
    [
        (result({"mode": "management", "results": []}), True),
        (result({}, isError=True), True),
        (result({"results": [{"exitCode": 1, "usage": {"input": 0, "output": 0}}]}), True),
        (result({"results": [{"title": "A page"}], "usage": {"searches": 1}}, tool="search"), True),
        (result(None), False),
        (result({"results": "unknown shape"}), False),
        (result({}, usage=usage()), False),
    ],
)
def test_a_result_without_figures_for_each_subagent_adds_nothing(tmp_path, record, complete):
    report = summarize(parent(tmp_path, record))
    assert report.estimated_cost_usd == 1
    assert report.complete is complete


def test_a_missing_subagent_is_marked_whatever_the_order_of_the_inputs(tmp_path):
    parent(tmp_path / "one/build", result({}, usage=usage()))
    write_log(tmp_path / "two/build/z.jsonl", header(30), answer("b", 31))
    for paths in (["one", "two"], ["two", "one"]):
        assert codes(summarize(*(tmp_path / path for path in paths))) == ["pi-subagent-missing"]
