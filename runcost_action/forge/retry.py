"""Give every exchange with a forge a deadline, and repeat what may work next time."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from time import monotonic, sleep
from typing import TypeVar

from runcost_action.errors import ForgeError

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_WAIT_SECONDS = 70  # room for the minute that GitHub asks for after a secondary rate limit
FIRST_PAUSE_SECONDS = 0.25
DEADLINE_SECONDS = 30
SLOWEST_BYTES_PER_SECOND = 50_000


class TransientError(ForgeError):
    """A failure that another attempt may not meet."""

    def __init__(
        self, cause: str, remedy: str = "Run this again later.", *, wait: float = 0, attempts: int = 4
    ) -> None:
        super().__init__(cause, remedy)
        self.wait = wait
        self.attempts = attempts


class ConflictError(TransientError):
    """Someone else changed the description after it was read, and the forge refused our write."""


class Retrier:
    """Repeats an attempt after a TransientError. All its pauses together stay under MAX_WAIT_SECONDS."""

    def __init__(self) -> None:
        self._waited = 0.0

    def __call__(self, attempt: Callable[[], T]) -> T:
        failures = 0
        while True:
            try:
                return attempt()
            except TransientError as error:
                failures += 1
                pause = max(error.wait, FIRST_PAUSE_SECONDS * 2 ** (failures - 1))
                if failures >= error.attempts or self._waited + pause > MAX_WAIT_SECONDS:
                    raise
                logger.info("%s Trying again in %g s.", error.cause, pause)
                self._waited += pause
                sleep(pause)


def in_time(action: str, exchange: Callable[[], T], received: Callable[[], int] = lambda: 0) -> T:
    """Give up on `exchange` at the deadline. A download earns more time by the bytes that it has `received`.

    A socket's timeout is not enough, because it starts again with each byte.
    """
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(exchange())
        except Exception as error:
            outcome.set_exception(error)

    deadline = monotonic() + DEADLINE_SECONDS
    Thread(target=work, daemon=True).start()  # An executor's thread would keep the process alive.
    while (left := deadline + received() / SLOWEST_BYTES_PER_SECOND - monotonic()) > 0:
        if wait([outcome], min(left, 1)).done:  # On Windows, Ctrl-C does not end a long wait.
            return outcome.result()
    # This is not retried, since the exchange may still be going on.
    raise ForgeError(f"Could not {action}: the server is too slow.", "Run this again later.")
