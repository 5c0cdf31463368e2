"""List prices from genai-prices' bundled table. Importing this module raises ImportError without the library."""

import re
from datetime import datetime, timezone
from decimal import Decimal
from functools import cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ClauseEquals, ClauseOr, ClauseStartsWith, MatchLogic, ModelInfo, TieredPrices

from runcost_action.agents.shared.session import Usage

_MILLION = 1_000_000
_QUARTER_HOUR_MS = 15 * 60 * 1000  # Prices change by the day, and some by the time of day.
_BEDROCK = re.compile(r"\A(?:[a-z-]+\.)?anthropic\.")
# What may follow a model's name without making it another model: a date, a release or an endpoint.
_RELEASE = re.compile(
    r"(?:[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d\d-\d{4}|\d\d-\d\d|00\d|latest|preview|customtools|v\d(?::\d)?)){1,3}\Z"
)

_Price = Decimal | TieredPrices


def list_price(usage: Usage) -> float | None:
    """USD at the prices of the response's date, or of today if it has none. None if there is no sure price."""
    pricing = usage.pricing
    if pricing is None or not usage.model:
        return None
    period = None if usage.at is None else usage.at // _QUARTER_HOUR_MS
    prompt = usage.prompt if pricing.one_response else 0
    long_writes = min(pricing.cache_write_1h, usage.cache_write)
    counts = usage.input, usage.cache_read, usage.cache_write - long_writes, long_writes, usage.output
    for start, rates in _tiers(usage.model, period, pricing.service_tier):
        if prompt > start:
            return sum(count * rate for count, rate in zip(counts, rates, strict=True)) / _MILLION
    return None


@cache
def _tiers(name: str, period: int | None, service_tier: str | None) -> list[tuple[int, list[float]]]:
    """Rates by the prompt size above which they apply, highest first. `calc_price` is too slow for every response."""
    model = _model(name)
    if model is None:
        return []
    when = datetime.now(timezone.utc)
    if period is not None:
        when = datetime.fromtimestamp(period * _QUARTER_HOUR_MS / 1000, timezone.utc)
    context = {"speed" if service_tier == "fast" else "service_tier": service_tier} if service_tier else None
    price = model.get_prices(when, context)
    if service_tier in ("fast", "priority") and price == model.get_prices(when):
        return []  # It costs more than the standard price, and the table does not say how much.
    fresh, output = price.input_mtok, price.output_mtok
    if fresh is None or output is None:
        return []
    write = _or(price.cache_write_mtok, fresh)
    prices = fresh, _or(price.cache_read_mtok, fresh), write, _or(price.cache_write_1h_mtok, write), output
    starts = {-1, *(tier.start for each in prices if isinstance(each, TieredPrices) for tier in each.tiers)}
    return [(start, [_rate_above(start, each) for each in prices]) for start in sorted(starts, reverse=True)]


def _or(price: _Price | None, broader: _Price) -> _Price:
    return broader if price is None else price


def _rate_above(start: int, price: _Price) -> float:
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base)
    return float(price)


@cache
def _model(name: str) -> ModelInfo | None:
    """The library also matches by prefix, which would price an unlisted `-lite` or `-pro` as its namesake."""
    name = name.lower().partition("[")[0]
    try:
        _, model = get_snapshot().find_provider_model(name, None, "aws" if _BEDROCK.match(name) else None, None)
    except LookupError:
        return None
    return model if _stem(name) in map(_stem, [model.id, *_aliases(model.match)]) else None


def _aliases(match: MatchLogic) -> list[str]:
    if isinstance(match, ClauseOr):
        return [alias for clause in match.or_ for alias in _aliases(clause)]
    if isinstance(match, ClauseStartsWith):
        return [match.starts_with.rstrip("-")]
    return [match.equals] if isinstance(match, ClauseEquals) else []


def _stem(name: str) -> str:
    return _RELEASE.sub("", _BEDROCK.sub("", name.lower())).replace(".", "-")
