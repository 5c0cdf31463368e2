import threading

import pytest
from playwright.sync_api import sync_playwright

from runcost_action.page.server import listen
from tests.lab.tools import require
from tests.page.pages import follow, render


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails if the page asks for any other, breaks its own policy, or throws."""
    contexts, faults = [], []

    def open_address(address, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == address or faults.append(request.url))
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
def server(tmp_path):
    """Follows `tmp_path`."""
    with listen(follow(tmp_path), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
