"""Repeat what may work next time, a few times and with a cap on the total wait."""

import logging
from collections.abc import Callable
from itertools import count
from time import sleep
from typing import TypeVar

from runcost_action.errors import ForgeError

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_WAIT_SECONDS = 70  # room for the minute that GitHub asks for after a secondary rate limit
FIRST_PAUSE_SECONDS = 0.25


class TransientError(ForgeError):
    """A failure that another attempt may not meet."""

    def __init__(
        self, cause: str, remedy: str = "Run this again later.", *, wait: float = 0, attempts: int = 4
    ) -> None:
        super().__init__(cause, remedy)
        self.wait = wait
        self.attempts = attempts


class Retrier:
    def __init__(self) -> None:
        self._waited = 0.0

    def __call__(self, attempt: Callable[[], T]) -> T:
        failures = count(1)
        while True:
            try:
                return attempt()
            except TransientError as error:
                failed = next(failures)
                wait = max(error.wait, FIRST_PAUSE_SECONDS * 2 ** (failed - 1))
                if failed >= error.attempts or self._waited + wait > MAX_WAIT_SECONDS:
                    raise
                logger.info("%s Trying again in %g s.", error.cause, wait)
                self._waited += wait
                sleep(wait)
