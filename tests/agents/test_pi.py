import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runcost_action import Context, summarize
from runcost_action.errors import DamagedLogError, NoUsageError
from tests.logs import FIXTURES, answer, at, cases, codes, expected, header, usage, write_log, zip_of

DAMAGED = ("torn-line", "negative-cost", "null-usage")


def totals(figures):
    return figures.prompt_tokens, figures.output_tokens, pytest.approx(figures.estimated_cost_usd, abs=1e-9)


def true_totals(*rows):
    return tuple(sum(row[key] for row in rows) for key in ("promptTokens", "outputTokens", "estimatedCostUsd"))


def rows(report):
    return {(stage.stage, row.model): row.estimated_cost_usd for stage in report.stages for row in stage.models}


@pytest.mark.parametrize("case", cases("pi"))
def test_samples_match_what_the_provider_billed(case, tmp_path):
    truth, damaged = expected("pi", case), case.startswith(DAMAGED)
    report = summarize(FIXTURES / "pi" / case, allow_partial=damaged)
    assert totals(report) == true_totals(truth)
    assert report.complete is not damaged
    assert {s.stage: totals(s) for s in report.stages} == {
        s: true_totals(*m.values()) for s, m in truth["stages"].items()
    }
    if not damaged and "tool_result" not in truth["byKind"]:
        by_model = {(s.stage, row.model): totals(row) for s in report.stages for row in s.models}
        assert by_model == {(s, m): true_totals(row) for s, ms in truth["stages"].items() for m, row in ms.items()}
    assert summarize(zip_of(FIXTURES / "pi" / case, tmp_path / "logs.zip"), allow_partial=damaged) == report


@pytest.mark.parametrize("case", [case for case in cases("pi") if case.startswith(DAMAGED)])
def test_damaged_samples_are_refused_with_file_line_and_remedy(case):
    with pytest.raises(DamagedLogError, match=r"parent-[-\w]+\.jsonl, line \d+: .*`allow-partial`"):
        summarize(FIXTURES / "pi" / case)


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (b'{"type":"message","id":"b","mess\n', "not valid JSON"),
        (b'{"type":"message","id":"b","mess', "not valid JSON"),
        (b"plain text\n", "not valid JSON"),
        (json.dumps(answer("b")).encode() * 2 + b"\n", "not valid JSON"),
        (answer(None), "no id"),
        (answer(""), "no id"),
        (answer("b", input=None), "got `null` - at `..message.usage.input`"),
        (answer("b", output=-1), "usage.output"),
        (answer("b", cacheRead=1.5), "usage.cacheRead"),
        (answer("b", cacheWrite="3"), "unexpected shape"),
        (answer("b", input=True), "unexpected shape"),
        (answer("b", cost=None), "cost"),
        (answer("b", cost=-1), "cost"),
        ({"type": "message", "id": "b", "message": {"role": "assistant"}}, "usage or cost is missing"),
        ({"type": "message", "id": "b"}, "no message"),
        ({"type": "compaction", "id": "b", "usage": {"output": 42}}, "missing required field `input`"),
        (answer("a", cost=0.7), "disagrees"),
        (answer("a", model="other"), "disagrees"),
    ],
)
def test_each_kind_of_damage_names_its_line(tmp_path, record, problem):
    write_log(tmp_path / "s.jsonl", header(), b"\n", answer("a"), record)
    with pytest.raises(DamagedLogError, match=f"s.jsonl, line 4: .*{problem}"):
        summarize(tmp_path)
    partial = summarize(tmp_path, allow_partial=True)
    assert partial.estimated_cost_usd >= 0.5
    assert not partial.complete
    assert codes(partial) == ["partial"]


@pytest.mark.parametrize(
    "record",
    [
        {"type": "custom", "id": "b", "message": "text", "usage": 7, "name": {}},
        {"type": "message", "id": "b", "message": {"role": "user", "model": 7}},
        {"type": "compaction", "id": "b"},
        {"type": "usage", "id": "b", "kind": "subagent", "usage": usage()},
        {"type": "message", "id": "b", "message": {"role": "toolResult", "toolName": "bg_wait", "usage": usage()}},
        b'{"type":"message","id":"b","message":{"role":"user","content":"\\ud83d \xff \xe2\x80\xa8"}}\n',
        b" \t\r\n",
    ],
)
def test_records_without_new_spending_add_nothing(tmp_path, record):
    write_log(tmp_path / "s.jsonl", header(), answer("a"), record)
    assert totals(summarize(tmp_path)) == (123, 10, 0.5)


def test_a_summary_takes_the_last_model_and_a_tool_none(tmp_path):
    write_log(
        tmp_path / "s.jsonl",
        header(),
        answer("a", model=" first "),
        {"type": "compaction", "id": "b", "usage": usage(1)},
        {"type": "model_change", "id": "c", "modelId": "second"},
        {"type": "branch_summary", "id": "d", "usage": usage(2)},
        {"type": "message", "id": "e", "message": {"role": "toolResult", "toolName": "search", "usage": usage(4)}},
        answer("f", model="  ", cost=8),
    )
    assert rows(summarize(tmp_path)) == {
        ("Agent run", m): c for m, c in [("first", 1.5), ("second", 2), ("Unknown model", 12)]
    }


def test_a_model_named_by_its_file_loses_the_path(tmp_path):
    write_log(tmp_path / "s.jsonl", answer("a", model="/home/dev/models/tiny.gguf"), answer("b", model="org/model"))
    write_log(tmp_path / "t.jsonl", answer("c", model="arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.x"))
    report = summarize(tmp_path)
    assert [row.model for row in report.stages[0].models] == ["org/model", "tiny.gguf", "us.x"]


@pytest.mark.parametrize("evidence", ["header", "name", "age"])
def test_a_copied_answer_belongs_to_the_earliest_session(tmp_path, evidence):
    for stage, second in (("a-late", 9), ("z-early", 1)):
        name = f"2026-07-19T12-00-0{second}-000Z_x.jsonl" if evidence == "name" else "s.jsonl"
        path = write_log(tmp_path / stage / name, *[header(second)] * (evidence == "header"), answer("a"))
        os.utime(path, (1e9, 1e9 + (second if evidence == "age" else -second)))
    assert rows(summarize(tmp_path)) == {("z-early", "gpt-5.5"): 0.5}


def test_answers_that_share_an_id_by_chance_count_once_each(tmp_path):
    for name, second, cost in (("a", 1, 1), ("b", 2, 2), ("c", 2, 2)):
        write_log(tmp_path / f"{name}.jsonl", header(), answer("same", second, cost=cost))
    assert summarize(tmp_path).estimated_cost_usd == 3


def test_inherited_history_counts_only_where_it_was_paid_for(tmp_path):
    write_log(tmp_path / "b/fork.jsonl", header(5, parentSession="/gone"), answer("old", 1), answer("new", 6, cost=2))
    assert (rows(alone := summarize(tmp_path)), codes(alone)) == ({("b", "gpt-5.5"): 2}, ["inherited"])
    write_log(tmp_path / "a/parent.jsonl", header(0), answer("old", 1))
    assert (rows(both := summarize(tmp_path)), codes(both)) == ({("a", "gpt-5.5"): 0.5, ("b", "gpt-5.5"): 2}, [])


def test_version_1_sessions_have_no_ids_and_may_be_forked(tmp_path):
    old = [answer(None, second) for second in (1, 2)]
    for name in ("a", "copy"):
        write_log(tmp_path / f"{name}.jsonl", {"type": "session", "id": "s", "timestamp": at(3)}, *old)
    write_log(tmp_path / "fork.jsonl", header(5, parentSession="/a.jsonl"), *old, answer("new", 6))
    assert (totals(report := summarize(tmp_path)), codes(report)) == ((369, 30, 1.5), [])


def test_a_parent_without_its_subagents_is_a_lower_bound(tmp_path):
    shutil.copy(next((FIXTURES / "pi/subagent-fresh.latest").glob("*/*/parent-*.jsonl")), tmp_path)
    assert (codes(report := summarize(tmp_path)), report.complete) == (["pi-subagent-missing"], False)


def test_zero_is_reported_only_when_it_was_recorded(tmp_path):
    write_log(tmp_path / "s.jsonl", header())
    write_log(tmp_path / "empty.jsonl")
    with pytest.raises(NoUsageError):
        summarize(tmp_path)
    write_log(tmp_path / "s.jsonl", header(), answer("a", cost=0, input=0, output=0, cacheRead=0, cacheWrite=0))
    assert (totals(report := summarize(tmp_path)), codes(report)) == ((0, 0, 0), [])
    write_log(tmp_path / "s.jsonl", header(), answer("a", cost=0))
    assert (totals(report := summarize(tmp_path)), codes(report)) == ((123, 10, 0), ["zero-cost"])


@pytest.mark.parametrize(
    ("last", "context"),
    [
        ([], Context(1033)),
        ([answer("c", parent="b", stop="aborted", input=5)], Context(1033)),
        ([answer("c", parent="b", totalTokens=77)], Context(77)),
        ([{"type": "branch_summary", "id": "c", "parentId": "a"}], Context(133)),
        ([{"type": "compaction", "id": "c", "parentId": "b"}], None),
    ],
)
def test_context_is_the_last_good_answer_on_the_active_branch(tmp_path, last, context):
    write_log(tmp_path / "s.jsonl", header(), answer("a"), answer("b", parent="a", input=1000), *last)
    assert [step.context for step in summarize(tmp_path).steps] == [context]


@given(st.lists(st.floats(0, 1e3), min_size=1, max_size=12), st.randoms(use_true_random=False))
def test_totals_do_not_depend_on_file_order_or_copying(tmp_path_factory, costs, random):
    answers = [answer(f"{n:08x}", n, model=f"m{n % 2}", cost=cost) for n, cost in enumerate(costs)]
    once, scattered = tmp_path_factory.mktemp("once"), tmp_path_factory.mktemp("scattered")
    write_log(once / "s.jsonl", header(), *answers)
    copies = answers + random.choices(answers, k=8)
    random.shuffle(copies)
    for number in range(3):
        write_log(scattered / f"{number}.jsonl", header(random.randrange(9)), *copies[number::3])
    assert summarize(scattered).stages == summarize(once).stages


def test_a_session_with_some_ids_is_not_version_1(tmp_path):
    with pytest.raises(DamagedLogError, match=r"line 2: .*no id"):
        summarize(write_log(tmp_path / "s.jsonl", {"type": "session", "id": "s"}, answer(None), answer("b")))


def test_a_model_that_is_no_text_is_unknown(tmp_path):
    assert summarize(write_log(tmp_path / "s.jsonl", answer("a", model=5))).stages[0].models[0].model == "Unknown model"


@pytest.mark.parametrize(
    "record",
    [{"type": "usage", "id": "a", "usage": usage()}, {"recordType": "message", "message": answer("a")["message"]}],
)
def test_a_bare_record_of_spending_is_recognised(tmp_path, record):
    assert summarize(write_log(tmp_path / "s.jsonl", record)).estimated_cost_usd == 0.5


def test_the_time_between_unrelated_sessions_is_no_part_of_the_duration(tmp_path):
    for start, end in [(0, 10), (5, 20), (3000, 3001)]:
        write_log(tmp_path / f"{start}.jsonl", header(start), answer(f"a{start}", end))
    assert summarize(tmp_path).duration_ms == 21_000
