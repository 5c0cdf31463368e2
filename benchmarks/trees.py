"""Writes a tree of logs, and knows its true totals."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.agent_logs import SESSIONS, WITHOUT_COST
from benchmarks.material import Material, total
from benchmarks.pi_logs import SHAPES, pi_files


class Tree(NamedTuple):
    path: Path
    prompt_tokens: int
    output_tokens: int
    cost: float | None
    responses: int

    def check(self, report_json: bytes) -> None:
        report = json.loads(report_json)
        tokens, cost = (report["promptTokens"], report["outputTokens"]), report["estimatedCostUsd"]
        same_cost = cost == self.cost or (cost and self.cost and math.isclose(cost, self.cost, rel_tol=1e-12))
        if tokens != self[1:3] or not same_cost:
            raise SystemExit(f"Wrong totals for {self.path.name}: {tokens} and {cost}, not {self[1:4]}.")


def write_tree(folder: Path, kind: str, megabytes: float, seed: int) -> Tree:
    """`kind` is one of Pi's shapes or another agent's name."""
    material, size, root = Material(seed), int(megabytes * 1e6), folder / f"{kind}-{megabytes:g}"
    for name, content in pi_files(kind, material, size) if kind in SHAPES else _sessions(kind, material, size):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    spent = total(material.ledger)
    return Tree(root, spent.prompt, spent.output, None if kind in WITHOUT_COST else spent.cost, len(material.ledger))


def _sessions(agent: str, material: Material, size: int) -> Iterator[tuple[str, bytes]]:
    while size > 0:
        name, content = SESSIONS[agent](material)
        size -= len(content)
        yield name, content
