import json
import os
import shutil
import stat
import sys
import tracemalloc
import zipfile

import pytest

from runcost_action import limits, summarize
from runcost_action.count.saved.reports import dump_report
from runcost_action.errors import DamagedLogError, InputError, LimitError
from runcost_action.load import workers
from tests.logs import FIXTURES, answer, codes, header, write_log, zip_of

SESSION = b"".join(json.dumps(record).encode() + b"\n" for record in (header(), answer("a"), answer("b")))
needs_links = pytest.mark.skipif(os.name == "nt", reason="making links needs a privilege on Windows")


@pytest.mark.parametrize("name", ["s.jsonl", "S.JSONL", "session.txt", "session"])
@pytest.mark.parametrize(
    "content",
    [
        SESSION,
        b"\xef\xbb\xbf" + SESSION,
        SESSION.replace(b"\n", b"\r\n"),
        b"\n\n" + SESSION.replace(b"\n", b"  \n\n "),
        SESSION.rstrip(),
        "\n".join(json.dumps(json.loads(line), indent=2, sort_keys=True) for line in SESSION.splitlines()).encode(),
    ],
    ids=["plain", "bom", "crlf", "blank-lines", "no-last-newline", "indented"],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, name, content):
    assert summarize(write_log(tmp_path / name, content)).estimated_cost_usd == 1


def test_files_that_are_no_log_are_passed_over_and_counted(tmp_path, caplog):
    others = {
        "answer.md": SESSION.replace(b'"a"', b'"c"'),
        "notes.txt": b"The log says:\n" + SESSION.replace(b'"a"', b'"d"'),
        "package.json": b'{\n  "name": "demo"\n}\n',
        "broken.json": b'{"name": ',
        "events.jsonl": b'{"event": 1}\n[2]\n"three"\n',
        "image.png": b"\x89PNG\0\0",
        "._s.jsonl": b"\0\x05\x16\x07\0\x02",
        "library.jar": b"PK\x03\x04 not even a zip",
        "deep.json": b"[" * 100_000,
    }
    for name, content in (others | {"s.jsonl": SESSION}).items():
        write_log(tmp_path / name, content)
    caplog.set_level("INFO")
    assert summarize(tmp_path).estimated_cost_usd == 1
    assert codes(summarize(tmp_path)) == []
    assert "Other files passed over: 9." in caplog.text


@pytest.mark.parametrize("content", [b'{"event": 1}\n{"eve\n', b"Error: no key\n", b'{"loss": NaN}\n'])
def test_a_broken_jsonl_file_is_a_log_only_among_patchmills_sessions(tmp_path, content):
    write_log(tmp_path / "s.jsonl", SESSION)
    write_log(tmp_path / "other.jsonl", content)
    assert codes(summarize(tmp_path)) == []
    write_log(tmp_path / "pi-plan/other.jsonl", content)
    with pytest.raises(DamagedLogError, match=r"pi-plan/other\.jsonl, line [12]"):
        summarize(tmp_path)


def test_a_log_is_found_after_megabytes_of_other_records(tmp_path):
    write_log(tmp_path / "s.jsonl", *[{"note": "x" * 100_000}] * 15, *[{"type": "metric"}] * 20_000, SESSION)
    assert summarize(tmp_path).estimated_cost_usd == 1


@pytest.mark.parametrize("change", ["grow", "touch", "add", "remove"])
def test_a_tree_that_changes_while_it_is_read_gives_no_report(tmp_path, monkeypatch, change):
    log, scan = write_log(tmp_path / "s.jsonl", SESSION), workers.scan
    changes = {
        "grow": lambda: write_log(log, SESSION, b'{"half'),
        "touch": lambda: os.utime(log, (1, 1)),
        "add": lambda: write_log(tmp_path / "child.jsonl"),
        "remove": log.unlink,
    }
    monkeypatch.setattr(workers, "scan", lambda piece: (scan(piece), changes[change]())[0])
    with pytest.raises(InputError, match="changed while"):
        summarize(tmp_path, allow_partial=True)


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*nowhere"):
        summarize(tmp_path / "nowhere", tmp_path / "nor-here")


def test_a_missing_path_beside_another_makes_a_lower_bound(tmp_path, caplog):
    report = summarize(tmp_path / "execution.json", write_log(tmp_path / "s.jsonl", SESSION))
    assert (report.estimated_cost_usd, report.complete) == (1, False)
    assert codes(report) == ["missing-path"]
    assert "execution.json" in caplog.text
    assert b"execution.json" not in dump_report(report)


@needs_links
def test_links_are_not_followed_and_one_that_leads_out_is_disclosed(tmp_path):
    write_log(tmp_path / "outside/o.jsonl", answer("z"))
    write_log(tmp_path / "logs/s.jsonl", SESSION)
    (tmp_path / "logs/latest.jsonl").symlink_to("s.jsonl")
    assert codes(summarize(tmp_path / "logs")) == []
    (tmp_path / "logs/more").symlink_to(tmp_path / "outside")
    report = summarize(tmp_path / "logs")
    assert report.estimated_cost_usd == 1
    assert codes(report) == ["link"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_zip_names_are_labels_only(tmp_path):
    link = zipfile.ZipInfo("link.txt")
    link.external_attr = stat.S_IFLNK << 16
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        for name, entry in [("../../up/s", "a"), ("/root/s", "b"), ("win\\s", "c"), ("win\\s", "d"), (link, "e")]:
            archive.writestr(name, json.dumps(answer(entry)))
    costs = {stage.stage: stage.estimated_cost_usd for stage in summarize(tmp_path / "logs.zip").stages}
    assert costs == {"root": 0.5, "up": 0.5, "win": 1}
    assert os.listdir(tmp_path) == ["logs.zip"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_corrupt_zip_never_gives_another_total(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "good.zip", "w", method) as archive:
        archive.writestr("s.jsonl", SESSION)
    good, refusals = (tmp_path / "good.zip").read_bytes(), 0
    spoiled = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(4, len(good))] + [good[:-30]]
    for number, content in enumerate(spoiled):
        try:
            assert summarize(write_log(tmp_path / f"{number}.zip", content)).estimated_cost_usd == 1
        except InputError:
            refusals += 1
    assert refusals > len(good) / 2


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_FILES", 2, "2 files"), ("MAX_TOTAL_BYTES", 999, "GiB of logs"), ("MAX_RECORD_BYTES", 150, "for one line")],
)
def test_input_past_a_limit_is_refused_even_with_allow_partial(tmp_path, monkeypatch, packed, limit, value, message):
    for name in "abc":
        write_log(tmp_path / "logs" / f"{name}.jsonl", SESSION)
    path = zip_of(tmp_path / "logs", tmp_path / "logs.zip") if packed else tmp_path / "logs"
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LimitError, match=message):
        summarize(path, allow_partial=True)


def test_an_indented_document_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 150)
    with pytest.raises(LimitError, match="JSON document"):
        summarize(write_log(tmp_path / "output.json", json.dumps([answer("a")], indent=1).encode()))


def test_the_same_logs_given_twice_count_once(tmp_path):
    sample = FIXTURES / "pi/subagent-fork.latest"
    twice = summarize(sample, shutil.copytree(sample, tmp_path / "copy"))
    assert (twice.stages, twice.steps) == (summarize(sample).stages, summarize(sample).steps)


def test_plain_text_in_a_pi_session_is_damage(tmp_path):
    with pytest.raises(DamagedLogError, match="not valid JSON"):
        summarize(write_log(tmp_path / "s.log", SESSION + b"half a line\n"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("spread", [False, True])
def test_names_that_are_not_utf_8_give_a_report(tmp_path, spread_over_workers, spread):
    root = tmp_path / os.fsdecode(b"r\xf6\xf6t")
    write_log(root / os.fsdecode(b"caf\xe9/s\xff.jsonl"), SESSION)
    write_log(root / "plan/s.jsonl", header(5), answer("c", 6))
    if spread:
        spread_over_workers()
    report = summarize(root)
    assert {stage.stage: stage.estimated_cost_usd for stage in report.stages} == {"caf\ufffd": 1, "plan": 0.5}
    assert "caf\ufffd".encode() in dump_report(report)


@pytest.mark.parametrize("flaw", [b"", rb"\ud83d", b"\xff"])
def test_a_long_line_is_not_copied_many_times(tmp_path, flaw):
    size, record = 2**22, answer("a")
    record["message"]["content"] = "TEXT"
    text = json.dumps(record).encode().replace(b"TEXT", b"x" * size + "\N{ROCKET}".encode() + flaw)
    log = write_log(tmp_path / "s.jsonl", b"\xef\xbb\xbf" + text + b"\r\n")
    tracemalloc.start()
    try:
        assert summarize(log).estimated_cost_usd == 0.5
        assert tracemalloc.get_traced_memory()[1] < 3.8 * size
    finally:
        tracemalloc.stop()
