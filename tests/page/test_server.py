import os
import re
import signal
import subprocess
import sys
from functools import partial

import pytest
import requests
from playwright.sync_api import expect

from runcost_action.errors import RunCostError
from runcost_action.files.listing import Source
from runcost_action.page.server import serve
from runcost_action.runs.choosing import Selection
from tests.logs import header, write_log
from tests.page.pages import TWO_STEPS, TWO_STEPS_LINES, append, said, strictly


@pytest.fixture
def address(server):
    return "http://{}:{}/".format(*server.server_address)


def test_a_running_step_ticks_with_no_reload(visit, address, tmp_path):
    log = write_log(tmp_path / "events.ndjson", *TWO_STEPS_LINES[:5])
    page = visit(address)
    expect(page.locator(".row")).to_contain_text("20.5k")
    page.evaluate("window.notReloaded = true")
    append(log, *TWO_STEPS_LINES[5:50], TWO_STEPS_LINES[50][:40])
    expect(page.locator(".row")).to_contain_text("22.2k")
    append(log, TWO_STEPS_LINES[50][40:], *TWO_STEPS_LINES[51:])
    expect(page.locator(".lead")).to_contain_text("$0.0531")
    assert page.evaluate("window.notReloaded")
    outline = "[...document.querySelectorAll('main *')].map(node => [node.tagName, node.textContent])"
    assert page.evaluate(outline) == visit(address).evaluate(outline)


def test_the_reader_keeps_their_place(visit, address, tmp_path):
    log = write_log(tmp_path / "b.jsonl", header(5), *(said(str(n), f"answer {n}.") for n in range(60)))
    page = visit(address)
    summary, passage = page.locator(".step > summary"), page.get_by_text("answer 30.")
    summary.click()
    passage.scroll_into_view_if_needed()
    passage.select_text()
    summary.evaluate("node => node.focus({preventScroll: true})")
    top = passage.bounding_box()["y"]
    append(log, said("more", "More."))
    write_log(tmp_path / "a.jsonl", header(0), said("a", "An earlier step, which adds rows and a notice.", cost=0))
    expect(summary).to_have_count(2)
    expect(page.get_by_text("More.")).to_be_visible()
    expect(summary.last).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "answer 30."
    assert passage.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_an_open_step_is_open_again_after_damage(visit, address, tmp_path):
    log = write_log(tmp_path / "s.jsonl", header(), said("a", "First."))
    page = visit(address)
    page.locator(".step > summary").click()
    append(log, b"{broken\n")
    expect(page.locator("#problem")).to_contain_text("s.jsonl, line 3")
    write_log(log, header(), said("a", "<b>Mended.</b>"))
    expect(page.get_by_text("<b>Mended.</b>")).to_be_visible()


def test_the_page_says_when_the_server_is_gone(visit, server, address):
    page = visit(address)
    expect(page.get_by_role("status")).to_have_text("Live")
    server.shutdown()
    server.server_close()
    expect(page.get_by_role("status")).to_contain_text("Disconnected")


def test_an_unchanged_page_is_not_sent_again(address):
    first = requests.get(address)
    assert "frame-ancestors 'none'" in first.headers["Content-Security-Policy"]
    assert requests.get(address, headers={"If-None-Match": first.headers["ETag"]}).status_code == 304


@pytest.mark.parametrize(
    ("host", "status"), [("LOCALHOST:9", 200), ("example.test", 403), ("localhost.example.test", 403), ("", 403)]
)
def test_only_its_own_names_are_served(address, host, status):
    assert requests.get(address, headers={"Host": host}).status_code == status


@pytest.mark.parametrize("path", ["s.jsonl", "live.js", "%2e%2e/s.jsonl"])
def test_no_file_is_served(address, tmp_path, path):
    write_log(tmp_path / "s.jsonl", header())
    assert requests.get(address + path).status_code == 404


def test_a_busy_port_and_a_missing_path_are_explained(server, tmp_path):
    _, port = server.server_address
    with pytest.raises(RunCostError, match=f"Cannot listen on port {port}"):
        serve([Source(str(tmp_path))], Selection(), strictly, "", port)
    with pytest.raises(RunCostError, match="Cannot read"):
        serve([Source(str(tmp_path / "missing"))], Selection(), strictly, "", 0)


@pytest.mark.skipif(os.name != "posix", reason="This test sends a POSIX signal.")
def test_the_command_names_a_loopback_address_and_ends_on_ctrl_c():
    command = [sys.executable, "-m", "runcost_action", "view", str(TWO_STEPS), "--port", "0"]
    # A shell's background job inherits an ignored Ctrl-C.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", process.stderr.readline())[0]
            assert "$0.0531" in requests.get(address).text
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(10), process.stderr.read()) == (0, "")
