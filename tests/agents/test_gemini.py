import json

import pytest

from runcost_action.errors import DamagedLogError, NoUsageError
from runcost_action.report import Context, Tokens
from tests.agents.samples import SAMPLES, by_stage, copy, recorded, tokens
from tests.logs import at, codes, write_log

MODEL = "gemini-2.5-pro"
BOTH = (57672, 2992)


def output(prompt, candidates=0, session="s1", main=None, **others):
    model = {"tokens": {"prompt": prompt, "candidates": candidates} | others}
    if main:
        model["roles"] = {"main": {"tokens": {"prompt": main, "candidates": 0}}}
    document = {"session_id": session, "response": "Done.", "stats": {"models": {MODEL: model}}}
    return json.dumps(document, indent=2).encode() + b"\n"


def stream(start, end, prompt=None, model=MODEL):
    stats = {"total_tokens": prompt, "input_tokens": prompt, "output_tokens": 0}
    last = {"type": "result", "status": "success", "stats": stats} if prompt else {"type": "tool_use"}
    return {"type": "init", "timestamp": at(start), "session_id": "s1", "model": model}, last | {"timestamp": at(end)}


def chat(*lines, session="s1"):
    return {"sessionId": session, "projectHash": "abc", "startTime": at(0)}, *lines


def ask(second):
    return {"id": f"p{second}", "timestamp": at(second), "type": "user", "content": [{"text": "Go on"}]}


def reply(second, prompt, output=0, **others):
    counts = {"input": prompt, "output": output} | others
    return {"id": f"m{second}", "timestamp": at(second), "type": "gemini", "model": MODEL, "tokens": counts}


TWO_TURNS = chat(ask(1), reply(2, 100), reply(3, 200), ask(11), reply(12, 250))


@pytest.mark.parametrize("lines", [[output(5, 100, thoughts=40)], chat(reply(1, 5, 100, thoughts=40))])
def test_reasoning_is_not_left_out_of_output(tmp_path, lines):
    assert recorded(write_log(tmp_path / "log.json", *lines)).output_tokens == 140


def test_cached_tokens_are_not_also_fresh_input(tmp_path):
    report = recorded(write_log(tmp_path / "stdout.log", output(1000, cached=800)))
    assert report.steps[0].tokens == Tokens(200, 800, 0, 0, 0)


def test_a_rewritten_or_rewound_message_counts_once_as_last_written(tmp_path):
    lines = chat(reply(1, 5) | {"tokens": None}, reply(1, 5, 2), reply(1, 5, 300), {"$rewindTo": "m1"})
    assert tokens(recorded(write_log(tmp_path / "chat.jsonl", *lines))) == (5, 300)


def test_a_chat_in_one_document_is_read(tmp_path):
    document = chat()[0] | {"messages": [ask(1) | {"content": "Go on"}, reply(2, 100), reply(3, 200)]}
    write_log(tmp_path / "chats/session.json", json.dumps(document, indent=2).encode())
    assert recorded(tmp_path).prompt_tokens == 300


@pytest.mark.parametrize("holders", [["."], ["plan"], ["plan", "build"]])
@pytest.mark.parametrize(
    ("plan", "build"),
    [([output(310)], [output(260)]), (stream(0, 4, 310), stream(10, 13, 260))],
    ids=["json", "stream"],
)
def test_output_decides_the_stage_wherever_the_chats_lie(tmp_path, holders, plan, build):
    write_log(tmp_path / "plan/out.log", *plan)
    write_log(tmp_path / "build/out.log", *build)
    for holder in holders:
        write_log(tmp_path / holder / "chats/session.jsonl", *TWO_TURNS)
    report = recorded(tmp_path)
    assert by_stage(report) == {"plan": (310, 0), "build": (260, 0)}
    assert codes(report) == ["no-cost"]


@pytest.mark.parametrize("plan", [[output(310)], stream(0, 4, 310)], ids=["json", "stream"])
def test_a_killed_resume_is_counted_from_the_chat(tmp_path, plan):
    write_log(tmp_path / "plan/out.log", *plan)
    write_log(tmp_path / "build/out.log", *stream(10, 12))
    write_log(tmp_path / "plan/chats/session.jsonl", *TWO_TURNS)
    report = recorded(tmp_path)
    assert by_stage(report) == {"plan": (310, 0), "build": (250, 0)}
    assert "killed" in codes(report)


def test_a_later_upload_of_a_chat_adds_only_what_is_new(tmp_path):
    write_log(tmp_path / "build/chats/session.jsonl", *TWO_TURNS)
    write_log(tmp_path / "plan/chats/session.jsonl", *TWO_TURNS[:4])
    report = recorded(tmp_path)
    assert by_stage(report) == {"plan": (300, 0), "build": (250, 0)}
    assert "gemini-chats-only" in codes(report)


def test_a_chat_that_may_be_another_runs_makes_a_lower_bound(tmp_path):
    write_log(tmp_path / "chats/session.jsonl", *TWO_TURNS[:4])
    write_log(tmp_path / "out.json", output(900, main=880))
    report = recorded(tmp_path)
    assert (report.prompt_tokens, report.tokens_complete) == (900, False)


def test_output_without_a_session_id_is_not_added_to_its_chat(tmp_path):
    write_log(tmp_path / "chats/session.jsonl", *TWO_TURNS[:4])
    write_log(tmp_path / "out.json", output(310, session=None))
    assert recorded(tmp_path).prompt_tokens == 310


@pytest.mark.parametrize("chats", ["chats", "chats/**/*.jsonl", "chats/*.jsonl", "chats/*/", "chats/*/*.jsonl"])
def test_any_part_of_the_chats_leaves_the_runs_total_alone(tmp_path, chats):
    copy("gemini-both/stream.jsonl", tmp_path / "plan")
    copy(f"gemini-both/{chats}", tmp_path)
    report = recorded(tmp_path)
    assert tokens(report) == BOTH
    assert by_stage(report)["plan"] == BOTH


def test_an_early_copy_of_a_stream_is_not_a_killed_run(tmp_path):
    copy("gemini-stream/stream.jsonl", tmp_path)
    write_log(tmp_path / "early.jsonl", *(tmp_path / "stream.jsonl").read_bytes().splitlines(keepends=True)[:4])
    assert codes(recorded(tmp_path)) == ["no-cost"]


def test_a_run_that_exits_before_printing_usage_is_a_gap_and_not_zero(tmp_path):
    copy("gemini-json/*", tmp_path / "plan")
    copy("gemini-json-failed/*", tmp_path / "build")
    copy("gemini-both-killed/stream.jsonl", tmp_path / "review")
    report = recorded(tmp_path)
    assert by_stage(report) == {"plan": (78031, 2554), "build": (None, None), "review": (None, None)}
    assert "gemini-no-usage" in codes(report)


def test_a_stream_that_names_no_model_gets_a_notice(tmp_path):
    report = recorded(write_log(tmp_path / "out.jsonl", *stream(0, 1, 50, model="auto")))
    assert report.stages[0].models[0].model == "Unknown model"
    assert "gemini-no-model" in codes(report)


def test_telemetry_and_stderr_neither_count_nor_break_the_report(tmp_path):
    copy("gemini-json/*", tmp_path)
    attributes = {"session.id": "s1", "event.name": "gemini_cli.api_response", "input_token_count": 99}
    entry = json.dumps({"hrTime": [1, 2], "attributes": attributes}, indent=2).encode() + b"\n"
    write_log(tmp_path / "telemetry.log", entry, entry, entry[:60])
    write_log(tmp_path / "stderr.log", b"YOLO mode is enabled.\nError: retrying {\n  status: 429\n}\n")
    prompts = [{"sessionId": "s1", "messageId": 0, "type": "user", "message": "Go on", "timestamp": at(0)}]
    write_log(tmp_path / "logs.json", json.dumps(prompts, indent=2).encode())
    assert recorded(tmp_path) == recorded(SAMPLES / "gemini-json")


@pytest.mark.parametrize("kept", [100, 2000])
def test_a_truncated_document_is_named(tmp_path, kept):
    write_log(tmp_path / "stdout.log", (SAMPLES / "gemini-json/stdout.log").read_bytes()[:kept])
    with pytest.raises(NoUsageError, match=r"stdout\.log.*Gemini CLI"):
        recorded(tmp_path)


@pytest.mark.parametrize("bad", [-1, None, "7", 1.5])
@pytest.mark.parametrize(
    "lines",
    [
        lambda bad: [output(bad)],
        lambda bad: [output(5, thoughts=bad)],
        lambda bad: chat(reply(1, 5, bad)),
        lambda bad: [stream(0, 1)[0], {"type": "result", "stats": {"total_tokens": 5, "input_tokens": bad}}],
    ],
)
def test_a_count_that_is_not_one_is_damage(tmp_path, lines, bad):
    with pytest.raises(DamagedLogError, match=r"log\.json, line"):
        recorded(write_log(tmp_path / "log.json", *lines(bad)))


def test_copies_of_a_chat_that_disagree_are_damage(tmp_path):
    write_log(tmp_path / "a.jsonl", *chat(reply(1, 5)))
    write_log(tmp_path / "b.jsonl", *chat(reply(1, 6)))
    with pytest.raises(DamagedLogError, match="disagrees"):
        recorded(tmp_path)


def test_steps_have_what_the_logs_show():
    main, subagent = recorded(SAMPLES / "gemini-both").steps
    assert main.model == "gemini-3.8-flash"
    assert main.outcome == "completed"
    assert main.tool_calls == 3
    assert main.duration_ms == 331
    assert main.context == Context(14520)
    assert subagent.name == "Subagent"
    assert subagent.tool_calls == 2


def test_statistics_alone_are_recognised(tmp_path):
    document = {"stats": json.loads(output(1000, 100, thoughts=40))["stats"]}
    assert tokens(recorded(write_log(tmp_path / "out.json", document))) == (1000, 140)


@pytest.mark.parametrize(("prompt", "said"), [(600, True), (550, False)])
def test_a_second_prompt_that_only_fits_in_a_runs_statistics_is_labelled(tmp_path, prompt, said):
    write_log(tmp_path / "out.json", output(prompt))
    write_log(tmp_path / "chat.jsonl", *TWO_TURNS)
    report = recorded(tmp_path)
    assert report.prompt_tokens == prompt
    assert ("gemini-unmatched" in codes(report)) == said


def test_a_stray_brace_before_a_document_loses_nothing(tmp_path):
    assert recorded(write_log(tmp_path / "out.json", b"{\n", output(5))).prompt_tokens == 5


def test_a_document_with_a_broken_first_line_is_not_passed_over(tmp_path):
    write_log(tmp_path / "plan/out.json", output(100))
    write_log(tmp_path / "build/out.json", output(5).removeprefix(b"{\n"))
    report = recorded(tmp_path)
    assert report.prompt_tokens == 100
    assert not report.tokens_complete
    assert "unreadable-log" in codes(report)
