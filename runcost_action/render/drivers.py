"""Why a run cost what it did, in a sentence or two."""

from runcost_action.render import figures, rows
from runcost_action.report import USD, CacheMisses, Cost, CostByTokens, Report

_WORTH_SAYING = 0.05  # Cache misses that took a smaller share of the run are left to the JSON report.


def driver_sentences(report: Report) -> list[str]:
    """What matters most comes first. Where the logs cannot tell, nothing is said."""
    misses = report.drivers.cache_misses if report.drivers else None
    split = report.drivers.cost_by_tokens if report.drivers else None
    cached = rows.cache_share(report)
    sentences = [
        _on_misses(misses, report) if misses else None,
        _on_largest_part(split) if split else None,
        f"{cached} of prompt tokens were read from cache." if cached else None,
    ]
    return [sentence for sentence in sentences if sentence][:2]


def _on_misses(misses: CacheMisses, report: Report) -> str | None:
    subject = "1 cache miss" if misses.count == 1 else f"{misses.count:,} cache misses"
    tokens = f"{figures.short_count(misses.tokens)} tokens"
    extra, total = misses.extra_cost_usd, report.estimated_cost_usd
    if extra is not None and total:
        if extra < _WORTH_SAYING * total:
            return None
        return f"{subject} added {_usd(extra, misses.list_price)} by paying again for {tokens}."
    if report.prompt_tokens and misses.tokens >= _WORTH_SAYING * report.prompt_tokens:
        return f"{subject} paid again for {tokens}."
    return None


def _on_largest_part(split: CostByTokens) -> str | None:
    parts = {
        "Uncached input": split.input,
        "Reading the cache": split.cache_read,
        "Writing the cache": split.cache_write,
        "Output": split.output,
    }
    name = max(parts, key=parts.__getitem__)
    if not parts[name]:
        return None
    share = figures.percent(parts[name], sum(parts.values()))
    return f"{name} cost the most: {_usd(parts[name], split.list_price)} ({share})."


def _usd(amount: float, list_price: bool) -> str:
    mark = "~" if list_price else ""
    return mark + figures.money(Cost(amount, USD), 2 if amount >= 1 else 4, grouped=True)
