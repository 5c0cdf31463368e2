"""What may stand before, between and after the records of an agent's output."""

import re

import pytest

from runcost_action import summarize
from runcost_action.errors import DamagedLogError
from runcost_action.files.lines import take_apart
from tests.logs import FIXTURES, codes, write_log

STREAM = (FIXTURES / "field/line-prefix-compose/plan/output.jsonl").read_bytes()
DOCUMENT = (FIXTURES / "agents/gemini-json/stdout.log").read_bytes()
ARRAY = min(FIXTURES.glob("agents/claude-action/*.json")).read_bytes()
LINES = STREAM.splitlines(keepends=True)


def prefixed(text, prefix):
    lines = text.splitlines(keepends=True)
    return b"".join(prefix.replace(b"N", b"%d" % number) + line for number, line in enumerate(lines))


@pytest.mark.parametrize("name", ["out.jsonl", "out.log"])
@pytest.mark.parametrize("clean", [STREAM, DOCUMENT, ARRAY], ids=["stream", "document", "array"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: prefixed(text, b"2027-01-02T08:42:25.NZ "),
        lambda text: prefixed(text, b"agent-1  | "),
        lambda text: prefixed(text, b"[12:00:N] \x1b[32mINFO\x1b[0m "),
        lambda text: b"Loaded cached credentials." + text,
        lambda text: b"function main() {\n  return 1;\n" + text,
        lambda text: b"Error: boom {\n" + text,
        lambda text: b'Retrying: {"code": 529} after 2s\n' + text + b'\nAPI error: {"message": "cut sho\n',
        lambda text: text.rstrip() + b" exit 0\n{\n  code: 'EPIPE'\n}\n",
        lambda text: b"\rspinning" * 1000 + text,
        lambda text: b"npm warn deprecated\n" * 20_000 + text,
    ],
    ids=["job-log", "compose", "logger", "notice", "code", "brace", "quoted", "after", "spinner", "late"],
)
def test_text_around_the_records_changes_nothing(tmp_path, name, clean, change):
    assert summarize(write_log(tmp_path / name, change(clean))) == summarize(write_log(tmp_path / name, clean))


@pytest.mark.parametrize("separator", [b"", b" ", b"\r", b" retrying "])
def test_records_on_one_line_are_all_read(tmp_path, separator):
    clean = summarize(write_log(tmp_path / "out.jsonl", STREAM))
    assert summarize(write_log(tmp_path / "out.jsonl", STREAM.replace(b"\n", separator))) == clean


@pytest.mark.parametrize("prefix", [b"", b"agent-1  | "])
@pytest.mark.parametrize("after", [b"", b"\n", b"\nKilled\n\nError: exit code 137\n"])
@pytest.mark.parametrize("kept", [2, 200])
def test_a_cut_off_last_record_makes_a_lower_bound(tmp_path, prefix, after, kept):
    report = summarize(write_log(tmp_path / "out.log", prefixed(STREAM + LINES[0][:kept], prefix), after))
    assert report.estimated_cost_usd == pytest.approx(0.0848808)
    assert not report.complete
    assert "cut-off" in codes(report)


@pytest.mark.parametrize("prefix", [b"", b"agent-1  | "])
@pytest.mark.parametrize("line_end", [b"", b"\n"])
def test_a_torn_record_before_others_is_damage(tmp_path, prefix, line_end):
    text = b"".join([*LINES[:2], LINES[2][:200] + line_end, *LINES[3:]])
    with pytest.raises(DamagedLogError, match=re.escape("out.log, line 3: it is not valid JSON")):
        summarize(write_log(tmp_path / "out.log", prefixed(text, prefix)))


def test_a_line_is_taken_apart_at_the_end_of_each_record():
    parts = take_apart(b'agent-1 | {"a":"}{"} [{"b":2}]{"c":3}done')
    assert parts.prefix == b"agent-1 | "
    assert [list(record.fields) for record in parts.records] == [["a"], ["b"], ["c"]]
    assert parts.rest == b"done"


def test_a_record_after_a_message_with_quotes_is_read(tmp_path):
    report = summarize(write_log(tmp_path / "out.log", *LINES[:-1], b'Warning "mcp": slow ', LINES[-1]))
    assert report == summarize(write_log(tmp_path / "out.log", STREAM))
