"""A loopback HTTP server that records requests and can spoil any one of them."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes
    server: str  # the address that it was sent to
    connection: int

    @property
    def json(self):
        return json.loads(self.body or "null")


class Reply(NamedTuple):
    status: int
    body: object = b""  # bytes, or a value to send as JSON
    headers: tuple = ()
    cut: bool = False  # hang up half way through the body
    pause: float = 0  # seconds before each eighth of the body


# A fault is given the request and the function that would answer it. It gives a Reply, or None to hang up.
def status(code, message="Injected fault", **headers):
    pairs = tuple((name.replace("_", "-"), value) for name, value in headers.items())
    return lambda request, answer: Reply(code, {"message": message}, pairs)


def hang_up(request, answer):
    return None


def cut_short(request, answer):
    return answer(request)._replace(cut=True)


def trickle(pause):
    return lambda request, answer: answer(request)._replace(pause=pause)


def lose_reply(request, answer):
    answer(request)
    return Reply(502, b"<html>Bad gateway</html>")


def sign_in_page(request, answer):
    return Reply(200, b"<html>Sign in</html>")


def after(action):
    """Not a failure: someone else does `action` just after the request is answered."""

    def fault(request, answer):
        reply = answer(request)
        action()
        return reply

    return fault


class RecordingServer:
    """Subclasses define `answer(request)`."""

    def __init__(self):
        self.requests = []
        self.delay = 0  # seconds added to each request, half on the way in and half on the way out
        self._faults = []
        self._lock = threading.RLock()

    def inject(self, fault, at=1, lasting=False):
        """Spoil the request numbered `at`, counting from 1, and with `lasting` all later ones."""
        self._faults.append((fault, at, lasting))

    def reset(self):
        """Forget requests and faults, and keep the state."""
        self.requests.clear()
        self._faults.clear()

    def handle(self, request):
        time.sleep(self.delay / 2)
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            faults = [fault for fault, at, lasting in self._faults if number == at or (lasting and number > at)]
        reply = faults[0](request, self._answer_alone) if faults else self._answer_alone(request)
        time.sleep(self.delay / 2)
        return reply

    def _answer_alone(self, request):
        """Simultaneous requests take effect one after another."""
        with self._lock:
            return self.answer(request)

    @contextmanager
    def listening(self):
        with _Server(("127.0.0.1", 0), _Handler) as server:
            server.owner = self
            server.url = f"http://127.0.0.1:{server.server_address[1]}"
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
            try:
                yield server.url
            finally:
                server.shutdown()


class _Server(ThreadingTCPServer):
    """Not an HTTPServer, whose look-up of its own host name can stall for half a minute on macOS."""

    daemon_threads = True
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # a client may refuse a download and leave
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        sent = self._read_body()
        origin = (self.server.url, self.client_address[1])
        request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, sent, *origin)
        reply = self.server.owner.handle(request)
        self.close_connection = reply is None or reply.cut
        if reply:
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(body), **dict(reply.headers)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            for part in range(4 if reply.cut else 8):
                time.sleep(reply.pause)
                self.wfile.write(body[len(body) * part // 8 : len(body) * (part + 1) // 8])

    def do_PATCH(self):
        self.do_GET()

    def do_POST(self):
        self.do_GET()

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def log_message(self, *arguments):
        pass
