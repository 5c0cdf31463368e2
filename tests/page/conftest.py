import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from runcost_action.files.listing import Source
from runcost_action.page.address import Addresses
from runcost_action.page.server import listen
from tests.lab.tools import require
from tests.page.pages import follow, render

expect.set_options(timeout=30_000)  # Only a failing test waits so long, and a busy machine fails none.


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """`view` keeps a key in the user's home."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    return folder


@pytest.fixture(scope="package")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails if the page asks for another place, breaks its own policy, or throws."""
    contexts, faults = [], []

    def open_address(address, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        own = address.partition("?")[0]
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        return page

    yield open_address
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def show(visit, tmp_path_factory):
    """Opens the written page for some logs, with scripts off unless they are asked for."""

    def open_page(path, *, title="Run cost", java_script_enabled=False, **options):
        file = tmp_path_factory.mktemp("page") / "run.html"
        file.write_bytes(render(path, title).encode())
        return visit(file.as_uri(), java_script_enabled=java_script_enabled, **options)

    return open_page


@pytest.fixture
def watch(visit, server):
    """Opens the live page, once it has had its first update."""

    def open_page(**options):
        page = visit(server.address, **options)
        expect(page.get_by_role("status")).to_have_text("Live")
        return page

    return open_page


@pytest.fixture
def server(tmp_path, home):
    """Follows `tmp_path`."""
    with listen(follow(tmp_path), Addresses([Source(str(tmp_path))], home), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
