"""One model's list prices, by date, time of day and size of prompt."""

from bisect import bisect_right
from operator import itemgetter
from typing import TypeVar

from msgspec import Struct

from runcost_action.count.prices.rates import Rates

# Each list is sorted, and each entry applies from its number up to the next entry's.
Band = tuple[int, Rates]  # From a number of prompt tokens.
DayPlan = list[tuple[int, list[Band]]]  # From a number of milliseconds after midnight, UTC.
Schedule = list[tuple[int, DayPlan]]  # From a date, in epoch milliseconds.

_T = TypeVar("_T")
_DAY_MS = 24 * 60 * 60 * 1000
_NO_LIMIT = 2**63


class Quote(Struct, frozen=True, gc=False):
    """Rates, and the times and prompt sizes for which they hold. The upper limits are exclusive."""

    rates: Rates | None
    since: int = -_NO_LIMIT
    until: int = _NO_LIMIT
    least_prompt: int = 0
    prompt_limit: int = _NO_LIMIT


def quote(schedule: Schedule, at: int, prompt: int) -> Quote:
    if not schedule:
        return Quote(None)
    since, until, day_plan = _entry(schedule, at)
    midnight = at - at % _DAY_MS
    opens, closes, bands = _entry(day_plan, at - midnight)
    if len(day_plan) > 1:
        since, until = midnight + opens, midnight + min(closes, _DAY_MS)
    if not bands:
        return Quote(None, since, until)
    least_prompt, prompt_limit, rates = _entry(bands, prompt)
    return Quote(rates, since, until, least_prompt, prompt_limit)


def _entry(entries: list[tuple[int, _T]], number: int) -> tuple[int, int, _T]:
    """The entry that applies to `number`, after its own number and the next entry's."""
    after = max(bisect_right(entries, number, key=itemgetter(0)), 1)
    start, value = entries[after - 1]
    return start, entries[after][0] if after < len(entries) else _NO_LIMIT, value
