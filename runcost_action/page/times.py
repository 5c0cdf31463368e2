"""Times of day, always in UTC: a page is written on one machine and read on others."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from runcost_action.render.figures import UNKNOWN

_EPOCH = datetime(1970, 1, 1)
_DAY_MS = 86_400_000
_SHORT_MS = 10 * 60_000


def clock(at: int | None, pattern: str = "%H:%M:%S") -> str:
    try:
        return UNKNOWN if at is None else (_EPOCH + timedelta(milliseconds=at)).strftime(pattern)
    except OverflowError:
        return UNKNOWN


def date_and_time(at: int | None) -> str:
    return clock(at, "%Y-%m-%d %H:%M:%S UTC")


def clock_since(at: int, start: int | None) -> str:
    """With the date, if that is not the one on which something started."""
    return clock(at, "%b %d, %H:%M:%S") if start and start // _DAY_MS != at // _DAY_MS else clock(at)


def clock_for(start: int, end: int) -> Callable[[int | None], str]:
    """The shortest format that tells apart the moments between two times."""
    if start // _DAY_MS != end // _DAY_MS:
        return partial(clock, pattern="%b %d, %H:%M")
    return clock if end - start < _SHORT_MS else partial(clock, pattern="%H:%M")
