"""Seeded raw material for generated logs, and a ledger of what they spent."""

import json
import math
import random
import uuid
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

RESPONSES = 200  # In one session.
_CODE = "const return self import error value result path config test assert if else for in None true => == { } ( ) ;"
_WORDS = [*_CODE.split(), '"usage"', '"role":"assistant"', "\\n", "é", "日本語", "✓", "\n", "\n", "\n", "\t"]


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

    def text(self, median: int) -> str:
        """Sizes are log-normal, as in two public Pi sessions: 1.5 KB a response, 2 KB a tool result, a long tail."""
        size = min(int(self.random.lognormvariate(math.log(median), 1.2)), len(self._pool) // 2)
        start = self.random.randrange(len(self._pool) - size)
        return self._pool[start : start + size]

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def token(self, prefix: str) -> str:
        return f"{prefix}_{self.random.getrandbits(96):024x}"

    def spend(self, *, cache_writes: bool = True) -> Spend:
        between = self.random.randint
        counts = between(1, 4000), between(0, 150_000), between(0, 3000) * cache_writes, between(1, 1500)
        cost = sum(count * rate for count, rate in zip(counts, (3e-6, 3e-7, 3.75e-6, 1.5e-5), strict=True))
        self.ledger.append(Spend(*counts, cost))
        return self.ledger[-1]


def total(spends: list[Spend]) -> Spend:
    *counts, costs = zip(*spends, strict=True)
    return Spend(*map(sum, counts), math.fsum(costs))


def lines(*records: dict[str, Any]) -> bytes:
    return "".join(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in records).encode()
