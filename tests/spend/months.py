"""Runs spread over some months, with their true sums."""

import json
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from tests.logs import answer, header, write_log


class Spent(NamedTuple):
    when: str  # In UTC, which is also the local time of these tests.
    cost: float
    model: str = "atlas"
    stage: str = "build"
    workflow: str = "Implement"
    pr: int | None = None

    def key(self, by):
        formats = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
        if by in formats:
            return datetime.fromisoformat(self.when).strftime(formats[by])
        return {"agent": "Pi", "pr": self.pr and str(self.pr)}[by] if by in ("agent", "pr") else getattr(self, by)

    def write(self, folder):
        """A Pi session with one answer."""
        name, stamp = f"{self.when} {self.cost}", f"{self.when}:00.000Z"
        tokens = {"input": round(self.cost * 100_000)}
        records = header(id=name, timestamp=stamp), answer(name, model=self.model, cost=self.cost, **tokens)
        write_log(folder / self.stage / f"{name.replace(':', '')}.jsonl", records[0], records[1] | {"timestamp": stamp})
        return folder


def true_sums(runs, by):
    sums = defaultdict(float)
    for run in runs:
        sums[run.key(by)] += run.cost
    return dict(sums)


def sums(spending):
    """Of the Python function's result, or of the JSON."""
    if isinstance(spending, str | bytes):
        return {group["key"]: group["estimatedCostUsd"] for group in json.loads(spending)["groups"]}
    return {group.key: group.estimated_cost_usd for group in spending.groups}
