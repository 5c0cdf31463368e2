"""Whatever happens to the logs, the live page is the page that a fresh read gives."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from runcost_action.agents.factory.transcript import FactoryNarrator
from runcost_action.load import scan
from runcost_action.page import narration
from tests.logs import FIXTURES, header, write_log, zip_of
from tests.page.pages import TWO_STEPS_LINES, append, follow, render, said

GROWING = [
    *sorted((FIXTURES / "acp").glob("*.jsonl")),
    *sorted((FIXTURES.parent.parent / "examples").rglob("p*.jsonl")),
]


def main_of(html):
    return re.search("<main>.*</main>", html, re.DOTALL)[0]


def now(page):
    return main_of(page.snapshot().html.decode())


@pytest.mark.parametrize("sample", GROWING, ids=lambda path: path.stem)
def test_a_log_written_in_pieces_gives_the_page_of_the_whole(tmp_path, sample):
    content, log, page = sample.read_bytes(), write_log(tmp_path / "logs/run.jsonl"), follow(tmp_path / "logs")
    size = len(content) // 9 + 1
    for start in range(0, len(content), size):
        append(log, content[start : start + size])
        assert "damaged" not in now(page)
    assert now(page) == now(follow(tmp_path / "logs"))


@pytest.mark.parametrize("name", ["events.ndjson", "captured.log"])
def test_only_what_was_added_is_decoded(tmp_path, monkeypatch, name):
    log, page = write_log(tmp_path / name, *TWO_STEPS_LINES[:20]), follow(tmp_path)
    before = page.snapshot()
    scanned, narrated, scan_texts = [], [], scan.scan_texts
    monkeypatch.setattr(scan, "scan_texts", lambda *args: scanned.append(args[0].size) or scan_texts(*args))
    monkeypatch.setattr(FactoryNarrator, "add", lambda _, event: narrated.append(event.seq))
    assert page.snapshot() is before
    append(log, TWO_STEPS_LINES[20], TWO_STEPS_LINES[21][:50])
    page.snapshot()
    assert (scanned, narrated) == ([len(TWO_STEPS_LINES[20])], [20])


def test_a_last_line_counts_once_it_is_whole(tmp_path):
    line = json.dumps(said("b", "Second.")).encode()
    log, page = write_log(tmp_path / "s.jsonl", header(), said("a", "First."), line[:-1]), follow(tmp_path)
    assert "$0.5000" in now(page)
    assert "notices" not in now(page)
    append(log, line[-1:])
    assert "$1.0000" in now(page)
    append(log, b"\n", said("c", "Third."))
    assert now(page) == main_of(render(tmp_path))


def test_the_first_read_is_shared_with_workers(tmp_path, spread_over_workers):
    log = write_log(tmp_path / "events.ndjson", *TWO_STEPS_LINES)
    whole = main_of(render(tmp_path))
    spread_over_workers()
    append(log, b'{"runId":"' + b"x" * 4000)
    assert now(follow(tmp_path)) == whole


CHANGES = {
    "new": lambda log: write_log(log.with_name("new.jsonl"), header(9), said("n", "New.")),
    "deleted": lambda log: log.unlink(),
    "truncated": lambda log: write_log(log, header(), said("a", "First.")),
    "rewritten longer": lambda log: write_log(log, header(), *(said(key, "Again.", cost=2) for key in "xyz")),
    "replaced": lambda log: write_log(log.with_name("next"), *TWO_STEPS_LINES).replace(log),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_does_more_than_grow_is_read_again(tmp_path, change):
    write_log(tmp_path / "other.jsonl", header(5), said("o", "Other."))
    log, page = write_log(tmp_path / "s.jsonl", header(), said("a", "First."), said("b", "Second.")), follow(tmp_path)
    before = now(page)
    CHANGES[change](log)
    assert before != now(page) == main_of(render(tmp_path))


def test_it_recovers_from_no_usage_from_damage_and_from_a_missing_folder(tmp_path):
    log, page = write_log(tmp_path / "logs/s.jsonl", header()), follow(tmp_path / "logs")
    assert "No usage was found" in now(page)
    append(log, said("a", "First."))
    assert "$0.5000" in now(page)
    append(log, b"{broken\n", said("b", "Second."))
    assert "s.jsonl, line 3" in now(page)
    assert "$" not in now(page)
    log.unlink()
    log.parent.rmdir()
    assert "Cannot read" in now(page)
    write_log(log, header(), said("a", "First."), said("b", "Second."))
    assert "$1.0000" in now(page)


@pytest.mark.parametrize("path", [".", "factory.db"])
def test_a_store_is_followed_through_its_wal(tmp_path, path):
    events = [json.loads(line) for line in TWO_STEPS_LINES]
    rows = [(e["runId"], e["seq"], e["ts"], e["payload"]["_tag"], json.dumps(e["payload"])) for e in events]
    page = follow(tmp_path / path)
    with closing(sqlite3.connect(tmp_path / "factory.db", isolation_level=None)) as store:
        store.execute("PRAGMA journal_mode=WAL")
        store.execute("CREATE TABLE events(run_id TEXT, seq INTEGER, ts INTEGER, tag TEXT, payload TEXT)")
        store.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows[:5])
        assert "20.5k/1m ctx" in now(page)
        store.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows[5:])
        assert "$0.0531" in now(page)
        assert "Edit math.ts" in now(page)


def test_a_zip_is_shown(tmp_path):
    write_log(tmp_path / "logs/events.ndjson", *TWO_STEPS_LINES)
    archive = zip_of(tmp_path / "logs", tmp_path / "logs.zip")
    assert now(follow(archive)) == main_of(render(archive))


def test_a_full_transcript_still_shows_its_latest_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(narration, "BUDGET", 5000)
    monkeypatch.setattr(narration, "_ROOM_FOR_STEP", 5000)
    log = write_log(tmp_path / "s.jsonl", header(), *(said(str(n), f"answer {n}.") for n in range(100)))
    page = follow(tmp_path)
    assert "answer 99." in now(page)
    append(log, said("last", "The latest."))
    assert re.search("answer 0.*left out.*answer 99.*The latest", now(page), re.DOTALL)
