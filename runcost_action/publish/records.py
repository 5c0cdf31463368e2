"""The hidden comments in a list of runs.

    <!-- run:2 12 5f3a9c01 bY9BCsIwEEX… -->    a run's record, written for pull request 12, with a checksum
    <!-- maybe:2 12 0b7e44d2 q1YqyS… -->       the same for a block that may be part of another run
    <!-- block:2 9c1185a5 -->                  a checksum of the total in the block that we last wrote

The packed text cannot close the comment, mention anyone or close an issue, even in a squash merge's message.
"""

import re
import zlib
from typing import Literal, NamedTuple

from runcost_action.count.packing import pack, unpack
from runcost_action.render import markdown
from runcost_action.report import Run

Kind = Literal["run", "maybe"]

NO_PULL_REQUEST = 0  # Markdown that was printed, not published, may be pasted into any pull request.
LARGEST_FIGURE = 10**15  # Sums of larger ones could overflow.
RECORD = re.compile(r"<!-- (run|maybe):2 (\d{1,18}) ([0-9a-f]{8}) ([\w+/]+) -->", re.ASCII)
BLOCK_MARK = re.compile(r"<!-- block:2 \w* -->")


class Record(NamedTuple):
    kind: str
    pull_request: int
    run: Run


def record_comment(kind: Kind, pull_request: int, run: Run) -> str:
    packed = pack(run)
    return f"<!-- {kind}:2 {pull_request} {_checksum(kind, str(pull_request), packed)} {packed} -->"


def read_record(comment: re.Match[str]) -> Record | None:
    """None if it was changed."""
    kind, pull_request, checksum, packed = comment.groups()
    if checksum != _checksum(kind, pull_request, packed):
        return None
    try:
        run = unpack(packed)
    except OverflowError:
        return None
    return Record(kind, int(pull_request), run) if run and _is_plausible(run) else None


def _is_plausible(run: Run) -> bool:
    """Anyone who edits a description can write a record with a right checksum. It must not break the arithmetic."""
    rows = [run, *run.stages, *(row for stage in run.stages for row in stage.models)]
    numbers = [number for row in rows for number in (row.prompt_tokens, row.output_tokens, row.estimated_cost_usd)]
    numbers += [cost.amount for row in rows for cost in row.costs]
    has_zone = run.started_at is None or run.started_at.tzinfo is not None
    return has_zone and all((number or 0) <= LARGEST_FIGURE for number in numbers)


def block_mark(block: str) -> str:
    """Tells the block that we wrote from one that Patchmill or an older run-cost has put in its place."""
    rows = map(markdown.cells, block.split("\n"))
    total = next((cells for cells in rows if cells[:1] == ["**Total**"]), [])
    return f"<!-- block:2 {_checksum(*total)} -->"


def _checksum(*words: str) -> str:
    return f"{zlib.crc32(' '.join(words).encode(errors='replace')):08x}"
