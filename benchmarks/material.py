"""Seeded raw material for generated logs, and a ledger of what they spent."""

import math
import random
import uuid
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

import msgspec

RESPONSES = 200  # In one session.
_CODE = "const return self import error value result path config test assert if else for in None true => == { } ( ) ;"
# About one byte in 25 of a public log is a backslash, and escapes decide how fast text is validated.
_WORDS = [*_CODE.split(), '"usage"', '"role":"assistant"', "\\n", "é", "日本語", "✓", *["\n", "\n\t"] * 8]

# List prices in USD for a million tokens: uncached input, cache reads, cache writes, output.
RATES = {
    "claude-sonnet-4-6": (3, 0.3, 3.75, 15),
    "claude-opus-4-6": (5, 0.5, 6.25, 25),
    "gpt-5.4": (2.5, 0.25, 0, 15),
    "gemini-2.5-pro": (1.25, 0.125, 0, 10),
}


class Spend(NamedTuple):
    input: int
    cache_read: int
    cache_write: int
    output: int
    cost: float

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Material:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        words = _WORDS + [f"name{self.random.getrandbits(16):x}" for _ in range(60)]
        self._pool = " ".join(self.random.choices(words, k=900_000))
        self._clock = datetime(2026, 7, 19, 12, tzinfo=timezone.utc)
        self.ledger: list[Spend] = []

    def now(self) -> str:
        self._clock += timedelta(milliseconds=self.random.randint(5, 900))
        return self._clock.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def epoch(self) -> int:
        return int(self._clock.timestamp() * 1000)

    def wait(self, hours: float) -> None:
        self._clock += timedelta(hours=hours)

    def times(self, mean: float) -> range:
        """Repeats something `mean` times on average."""
        return range(int(mean + self.random.random()))

    def text(self, median: int, spread: float = 1.2) -> str:
        """Sizes are log-normal, as in public logs. With the default spread, the mean is twice the median."""
        size = min(int(self.random.lognormvariate(math.log(median), spread)), len(self._pool) // 2)
        start = self.random.randrange(len(self._pool) - size)
        return self._pool[start : start + size]

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def token(self, prefix: str) -> str:
        return f"{prefix}_{self.random.getrandbits(96):024x}"

    def spend(self, model: str = "claude-sonnet-4-6") -> Spend:
        between, rates = self.random.randint, RATES[model]
        cache_write = between(0, 3000) if rates[2] else 0
        counts = between(1, 4000), between(0, 150_000), cache_write, between(1, 1500)
        cost = sum(count * rate for count, rate in zip(counts, rates, strict=True)) / 1e6
        self.ledger.append(Spend(*counts, cost))
        return self.ledger[-1]


def total(spends: list[Spend]) -> Spend:
    *counts, costs = zip(*spends, strict=True)
    return Spend(*map(sum, counts), math.fsum(costs))


def lines(*records: dict[str, Any]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)
