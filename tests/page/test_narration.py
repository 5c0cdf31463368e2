import pytest
from msgspec.structs import replace

from runcost_action.agents.pi.transcript import PiNarrator
from runcost_action.count.api import read_sources
from runcost_action.files.listing import Source
from runcost_action.page import narration, steps
from runcost_action.page.charts import outline
from runcost_action.runs.choosing import Selection
from tests.logs import FIXTURES, header, write_log, zip_of
from tests.page.pages import render, said, strictly

LEFT_OUT = "Part of the log is left out"


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(narration, "BUDGET", 20_000)
    monkeypatch.setattr(narration, "_END_BYTES", 10_000)
    monkeypatch.setattr(narration, "_ROOM_FOR_STEP", 5000)


@pytest.fixture
def decoded(monkeypatch):
    entries, add = [], PiNarrator.add
    monkeypatch.setattr(PiNarrator, "add", lambda self, entry: (entries.append(entry), add(self, entry)))
    return entries


@pytest.mark.parametrize("zipped", [False, True])
def test_the_middle_of_a_long_session_is_not_decoded(tmp_path, small_budget, decoded, zipped):
    write_log(tmp_path / "logs/s.jsonl", header(), *(said(str(n), f"answer {n}.") for n in range(3000)))
    html = render(zip_of(tmp_path / "logs", tmp_path / "logs.zip") if zipped else tmp_path / "logs")
    assert html.index("answer 0.") < html.index(LEFT_OUT) < html.index("answer 2999.")
    assert "$1500.0000" in html
    assert len(decoded) < 200


def test_a_file_that_never_fills_its_transcript_is_not_decoded_to_the_end(tmp_path, small_budget, decoded, monkeypatch):
    monkeypatch.setattr(narration, "_MAX_RECORDS", 100)
    html = render(write_log(tmp_path / "s.jsonl", header(), *(said(str(n), "") for n in range(3000))))
    assert LEFT_OUT in html
    assert len(decoded) < 200


def test_a_large_log_gets_the_room_that_a_small_one_leaves(tmp_path, small_budget):
    write_log(tmp_path / "a.jsonl", header(0), said("a", "x" * 15_000))
    write_log(tmp_path / "b.jsonl", header(1), said("b", "brief"))
    assert "Shortened by" not in render(tmp_path)


def test_the_costliest_steps_are_kept_and_the_page_says_so(tmp_path, small_budget, monkeypatch):
    monkeypatch.setattr(steps, "MAX_STEPS", 15)
    for n in range(30):
        write_log(tmp_path / f"{n}.jsonl", header(n), said(str(n), f"answer {n}.", cost=n + 1))
    html = render(tmp_path)
    assert [n for n in range(30) if f"answer {n}." in html] == list(range(20, 30))
    assert "It lists 15 of 30 steps" in html
    assert "It has the transcripts of 10 steps." in html
    assert "$465.0000" in html


def test_a_step_that_may_be_running_is_kept_however_cheap(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "MAX_STEPS", 1)
    write_log(tmp_path / "a.jsonl", header(0), said("a", "Done.", cost=9))
    write_log(tmp_path / "b.jsonl", header(1), said("b", "Working.", cost=1, stop="toolUse"))
    assert "Working." in render(tmp_path)


def test_of_very_many_turns_the_first_and_last_are_told(tmp_path, monkeypatch):
    monkeypatch.setattr(narration, "_MAX_PARTS", 2)
    for n in range(4):
        write_log(tmp_path / f"{n}.jsonl", header(n), said(str(n), f"answer {n}."))
    reading = read_sources([Source(str(tmp_path))], Selection())
    sessions = strictly(reading).sessions
    in_turns = replace(sessions[0], transcripts=tuple(session.transcripts[0] for session in sessions))
    [[first, gap, last]] = narration.Narration().tell([in_turns], reading)
    assert (first.entries[0].text, gap.gap, last.entries[0].text) == ("answer 0.", 0, "answer 3.")


def test_a_store_is_narrated():
    assert 'class="tool"' in render(FIXTURES / "acp/factory-live-store.db")


def test_a_thinned_line_keeps_its_peak_and_ends():
    points = outline([10] * 4321 + [100] + [10] * 5000 + [50], 100).split()
    assert len(points) < 100
    assert (points[0], points[-1]) == ("0,90.0", "100,50.0")
    assert any(point.endswith(",0.0") for point in points)
