from datetime import date

import pytest

from runcost_action.errors import SettingError
from runcost_action.spend.period import parse_period

TODAY = date(2027, 1, 2)


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("2026-12-24", "2026-12-24", "2026-12-24"),
        (" 2026-3-4\r\n", "2026-03-04", "2026-03-04"),
        (date(2026, 3, 4), "2026-03-04", "2026-03-04"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("30d", "2026-12-03", "2026-12-03"),
        ("7 Days", "2026-12-26", "2026-12-26"),
        ("today", "2027-01-02", "2027-01-02"),
        ("this-month", "2027-01-01", "2027-01-31"),
        ("Last month", "2026-12-01", "2026-12-31"),
    ],
)
def test_the_days_that_a_date_stands_for(text, first, last):
    assert parse_period(text, text, TODAY) == (date.fromisoformat(first), date.fromisoformat(last))


@pytest.mark.parametrize("text", ["01/02/2027", "2027-13", "2027-02-30", "0000-01", "30", "-1d", "soon", "9" * 9 + "d"])
def test_a_bad_date_is_named(text):
    with pytest.raises(SettingError, match=f"`until` cannot be '{text}'. Give a day"):
        parse_period(None, text, TODAY)


def test_a_reversed_period_is_refused():
    with pytest.raises(SettingError, match="later than"):
        parse_period("2027-01", "2026-12", TODAY)
