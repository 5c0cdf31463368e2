"""Each agent's logs, as shells, containers and `cat` leave them."""

import json
import os
from itertools import permutations

import pytest

from runcost_action import limits, summarize, summarize_spending
from runcost_action.count.saved.reports import dump_report
from runcost_action.errors import DamagedLogError
from tests.logs import FIXTURES, answer, codes, header, write_log


def sample(pattern):
    return min(FIXTURES.glob(f"**/{pattern}")).read_bytes()


OUTPUTS = {
    "acp": sample("acp-claude-fork.jsonl"),
    "claude": sample("claude-stream-subagent/*.jsonl"),
    "claude-array": sample("claude-action/*.json"),
    "codex": sample("codex-exec/*.jsonl"),
    "droid": sample("droid-stream/*.jsonl"),
    "gemini": sample("gemini-stream/*.jsonl"),
    "gemini-document": sample("gemini-json/stdout.log"),
    "opencode": sample("opencode-run/*.jsonl"),
    "pi": sample("pi-json-mode-no-header/events.jsonl"),
    "pi-with-header": json.dumps(header()).encode() + b"\n" + sample("pi-json-mode-no-header/events.jsonl"),
    "qwen": sample("qwen-stream/*.jsonl"),
}
HISTORIES = {
    "claude-transcript": sample("claude-transcript-compact/projects/*/*.jsonl"),
    "codex-rollout": sample("codex-action/**/*.jsonl"),
    "factory": sample("factory-two-steps.jsonl"),
}


def figures(report):
    return report.prompt_tokens, report.output_tokens, report.costs, report.tokens_complete, set(codes(report))


def report_of(path, *texts):
    return summarize(write_log(path, *texts), estimate_missing_cost=False)


def prefixed(text):
    return b"".join(b"12:00:%02d agent-1 | " % number + line for number, line in enumerate(text.splitlines(True)))


def among(noise):
    return lambda text: noise + text.rstrip().replace(b"}\n{", b"}\n" + noise + b"{") + b"\n" + noise


CHANGES = {
    "prefix": prefixed,
    "prefix-and-notice": lambda text: prefixed(b"MCP issues detected." + text),
    "blank-lines": lambda text: text.replace(b"\n", b"\n\n"),
    "stderr": among(b"Error: reset\n{\n  errno: -104\n}\n"),
    "logger": among(b'{"level":30,"time":1,"msg":"ready"}\n'),
    "quoted-error": among(b'API Error: 529 {"type":"error","error":{"type":"overloaded_error","message":"x"}}\n'),
    "quoted-status": among(b'Attempt 1 failed. ApiError: {"error":{"code":429,"message":"x"}}\n'),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("agent", OUTPUTS)
def test_what_a_shell_adds_to_an_output_changes_nothing(tmp_path, agent, change):
    clean = figures(report_of(tmp_path / "clean.log", OUTPUTS[agent]))
    for name in ("out.log", "out.jsonl"):
        assert figures(report_of(tmp_path / name, CHANGES[change](OUTPUTS[agent]))) == clean


@pytest.mark.parametrize(("first", "second"), list(permutations([*HISTORIES, "acp", "gemini", "opencode", "pi"], 2)))
def test_two_agents_in_one_file_count_as_in_two(tmp_path, first, second):
    texts = [(OUTPUTS | HISTORIES)[name] for name in (first, second)]
    for number, text in enumerate(texts):
        write_log(tmp_path / f"apart/{number}.jsonl", text)
    apart = summarize(tmp_path / "apart", estimate_missing_cost=False)
    assert figures(report_of(tmp_path / "joined.jsonl", *texts)) == figures(apart)


def test_a_resume_that_cat_puts_before_its_first_run_is_not_counted_twice(tmp_path):
    build, plan = (sample(f"claude-json-resume-fork/{stage}/output.json") for stage in ("build", "plan"))
    assert report_of(tmp_path / "all.json", build, plan).estimated_cost_usd == pytest.approx(0.1268379)


def test_droids_tool_results_are_not_taken_for_pis(tmp_path):
    folder = min(FIXTURES.glob("**/droid-sessions"))
    for file in folder.rglob("*.json*"):
        write_log(tmp_path / file.name, file.read_bytes().replace(b"}\n{", b"}{"))
    assert figures(summarize(tmp_path)) == figures(summarize(folder))


def test_droids_joined_settings_are_not_taken_for_one_session(tmp_path):
    texts = [file.read_bytes() for file in FIXTURES.glob("**/droid-both-fork/**/*.settings.json")]
    with pytest.raises(DamagedLogError, match="several sessions"):
        report_of(tmp_path / "all.json", *texts)


def test_an_export_from_before_the_answer_came_adds_nothing_to_the_output(tmp_path):
    output = OUTPUTS["opencode"]
    event = json.loads(output.splitlines()[0])
    waiting = {"id": event["part"]["messageID"], "type": "assistant", "time": {"created": event["timestamp"]}}
    step = {"type": "step_finish", "sessionID": event["sessionID"], "part": {"messageID": waiting["id"]}}
    step["part"] |= {
        "cost": 0.5,
        "reason": "stop",
        "tokens": {"input": 9, "output": 1, "cache": {"read": 0, "write": 0}},
    }
    write_log(tmp_path / "export.json", {"info": {"id": event["sessionID"]}, "messages": [waiting]})
    write_log(tmp_path / "run.jsonl", step)
    assert summarize(tmp_path).estimated_cost_usd == 0.5


@pytest.mark.parametrize("case", ["opencode2-compact", "opencode2-background"])
def test_what_opencodes_output_leaves_out_needs_its_export(case):
    folder = FIXTURES / "agents" / case
    assert "opencode-needs-export" in codes(summarize(folder / "run.jsonl"))
    assert summarize(folder).complete


def test_an_interrupted_opencode_subagent_is_missed_without_its_export():
    assert "opencode-subagent-missing" in codes(
        summarize(FIXTURES / "agents/opencode2-killed-subagent/export-parent.json")
    )


@pytest.mark.parametrize("lost", range(6))
def test_codexs_running_total_makes_up_for_any_lost_count(tmp_path, lost):
    lines = sample("codex-rollout-compact/**/*.jsonl").splitlines(keepends=True)
    lines = [line for line in lines if b'"type":"token_usage_record"' not in line]
    whole = report_of(tmp_path / "rollout.jsonl", *lines)
    lines.remove([line for line in lines if b'"token_count"' in line][lost])
    assert report_of(tmp_path / "rollout.jsonl", *lines).prompt_tokens == whole.prompt_tokens


def test_geminis_folder_for_a_project_is_no_stage(tmp_path):
    write_log(tmp_path / "tmp/secret-project/chats/session.jsonl", sample("gemini-chats/chats/*.jsonl"))
    assert b"secret" not in dump_report(summarize(tmp_path / "tmp"))


class TestSpendMarksWhatItCannotRead:
    @pytest.fixture
    def logs(self, tmp_path):
        write_log(tmp_path / "logs/s.jsonl", header(), answer("a"))
        return tmp_path / "logs"

    def check(self, paths, cost, code):
        spending = summarize_spending(*paths)
        assert spending.estimated_cost_usd == cost
        assert not spending.complete
        assert code in codes(spending)

    @pytest.mark.parametrize(("before", "cost"), [([], 0.5), ([answer("b", second=2)], 1)])
    def test_a_line_past_the_limit(self, logs, monkeypatch, before, cost):
        monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1000)
        write_log(logs / "long.jsonl", *before, answer("c", model="x" * 2000))
        self.check([logs], cost, "too-long")

    def test_a_folder_that_cannot_be_listed(self, logs, monkeypatch):
        def scandir(path, real=os.scandir):
            if os.fsdecode(path).endswith("private"):
                raise PermissionError(13, "Permission denied")
            return real(path)

        (logs / "private").mkdir()
        with monkeypatch.context() as patch:
            patch.setattr(os, "scandir", scandir)
            self.check([logs], 0.5, "partial")
            with pytest.raises(DamagedLogError, match="private: it cannot be read"):
                summarize(logs)

    def test_a_cut_zip(self, logs):
        self.check([logs, write_log(logs.parent / "old.zip", b"PK\x03\x04 cut")], 0.5, "compressed-log")

    def test_an_invalid_saved_report(self, logs):
        write_log(logs / "report.json", {"version": 99, "promptTokens": 1, "stages": []})
        self.check([logs], 0.5, "invalid-report")
