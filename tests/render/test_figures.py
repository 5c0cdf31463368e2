import pytest

from runcost_action import Context, Cost, Step
from runcost_action.render import figures


@pytest.mark.parametrize(
    ("text", "due"),
    [
        (figures.money(Cost(0.03125, "USD")), "$0.0313"),
        (figures.money(Cost(1234.5, "EUR")), "1234.5000 EUR"),
        (figures.money(Cost(1e30, "USD"))[:8], "$1000000"),
        (figures.count(None), "—"),
        (figures.count(1584796, complete=False), "≥ 1,584,796"),
        *zip(
            map(figures.short_count, (999, 1250, 10_000, 999_950, 1_500_000)),
            ("999", "1.3k", "10k", "1m", "1.5m"),
            strict=True,
        ),
        *zip(
            map(figures.duration, (12_400, 95_000, 3_723_000, None)), ("12s", "1m 35s", "1h 02m 03s", "—"), strict=True
        ),
        (figures.context(Context(22_314, 200_000)), "22.3k / 200k · 11%"),
        (figures.context(Context(36_300, None, True)), "36.3k (final turn)"),
        (figures.context(Context(5, 0)), "5"),
        (figures.printable("a\x1b[31m\u202eb\r\nc"), "a [31m b c"),
    ],
)
def test_formats(text, due):
    assert text == due


@pytest.mark.parametrize(("amount", "due"), [(0.038895, " · $0.039"), (0, " · $0"), (0.0004, " · $0.0004"), (None, "")])
def test_a_steps_row(amount, due):
    cost = None if amount is None else Cost(amount, "USD")
    step = Step(name="a", stage="a", agent="a", chunks=68, context=Context(22_314, 200_000), cost=cost)
    assert figures.step_row(step) == f"68 chunks · 22.3k/200k ctx{due}"


@pytest.mark.parametrize(
    ("amount", "chunks", "due"),
    [(28560.0, None, "28,560 credits"), (0.25, None, "0.250 credits"), (11.0, 68, "68 chunks · 11.000 credits")],
)
def test_whole_credits_have_no_decimals_except_in_a_factory_step(amount, chunks, due):
    step = Step(name="a", stage="a", agent="a", chunks=chunks, cost=Cost(amount, "credits"))
    assert figures.step_row(step) == due
