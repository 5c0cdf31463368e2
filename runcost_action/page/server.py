"""`run-cost view`: one page, for this machine alone."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from runcost_action.count.accounts import Accounts
from runcost_action.errors import RunCostError
from runcost_action.files.listing import Source, list_files
from runcost_action.load.reading import Reading
from runcost_action.page.document import policy
from runcost_action.page.live import LivePage
from runcost_action.runs.choosing import Selection

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
# Another name means that a web site has pointed its own at this machine. Any port will do, since a tunnel changes it.
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d+)?", re.IGNORECASE)


def serve(
    sources: list[Source], selection: Selection, count: Callable[[Reading], Accounts], title: str, port: int
) -> None:
    """Serve the page until Ctrl-C. Port 0 picks a free one."""
    list_files(sources)  # A mistyped path is an error, not something to wait for.
    page = LivePage(sources, selection, count, title)
    with listen(page, port) as server, suppress(KeyboardInterrupt):
        logger.info("Serving the run at http://%s:%d/ until you press Ctrl-C.", *server.server_address)
        page.snapshot()
        server.serve_forever()


def listen(page: LivePage, port: int) -> ThreadingTCPServer:
    try:
        return _Server((_LOOPBACK, port), partial(_Handler, page))
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or "there is no such port"
        raise RunCostError(
            f"Cannot listen on port {port}: {reason}.",
            "Choose another with `--port`, or leave that out for a free one.",
        ) from error


class _Server(ThreadingTCPServer):
    """HTTPServer would first look up its own name, which can stall on macOS."""

    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # On Windows it would share a port that is in use.


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, page: LivePage, *args: Any) -> None:
        self._page = page
        with suppress(ConnectionError):  # The tab was closed.
            super().__init__(*args)

    def do_GET(self) -> None:
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open this page at {_LOOPBACK} or localhost")
        elif self.path.partition("?")[0] != "/":
            self.send_error(HTTPStatus.NOT_FOUND)
        else:
            self._send_page()

    def log_message(self, format: str, *args: Any) -> None:
        """An open page asks every second, which would flood the terminal."""

    def _send_page(self) -> None:
        html, etag = self._page.snapshot()
        is_current = self.headers.get("If-None-Match") == etag
        self.send_response(HTTPStatus.NOT_MODIFIED if is_current else HTTPStatus.OK)
        headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Length": str(len(html)),
            "ETag": etag,
            "Cache-Control": "no-store",
            "Content-Security-Policy": f"{policy(live=True)}; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if not is_current:
            self.wfile.write(html)
