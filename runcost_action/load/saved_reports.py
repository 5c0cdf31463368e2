"""Finds the reports that run-cost itself saved. They are checked when they are counted."""

from msgspec import Raw

from runcost_action.agents.shared.contract import Format, Reader
from runcost_action.files.records import Medium

READER = Reader(
    formats=(
        Format(
            name="a saved report",
            recognises=lambda record: isinstance(record.get("stages"), list),
            record=Raw,
            medium=Medium.STRICT,
            scan=lambda records: map(bytes, records),
            signature=rb'\A\W*"promptTokens"',
        ),
    ),
    fact=bytes,
)
