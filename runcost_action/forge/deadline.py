"""An end to every exchange. A socket's timeout starts again with each byte, and a composite step has none."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

from runcost_action.errors import ForgeError

T = TypeVar("T")

DEADLINE_SECONDS = 30
SLOWEST_BYTES_PER_SECOND = 50_000


def in_time(action: str, exchange: Callable[[], T], received: Callable[[], int] = lambda: 0) -> T:
    """Give up on `exchange` at the deadline, which the bytes that a download has `received` put off."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(exchange())
        except Exception as error:
            outcome.set_exception(error)

    deadline = time.monotonic() + DEADLINE_SECONDS
    Thread(target=work, daemon=True).start()  # An executor's thread would keep the process alive.
    while (left := deadline + received() / SLOWEST_BYTES_PER_SECOND - time.monotonic()) > 0:
        if wait([outcome], min(left, 1)).done:  # Short waits, for on Windows Ctrl-C does not end one.
            return outcome.result()
    # Not one to retry, since the exchange may still be going on.
    raise ForgeError(f"Could not {action}: the server is too slow.", "Run this again later.")
