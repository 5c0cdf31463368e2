"""Which reader a record belongs to. Markers narrow the choice, so that only a likely reader is imported."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

import msgspec

from runcost_action.agents.registry import AGENTS, SQLITE_FILE, UNSUPPORTED_MARKERS
from runcost_action.agents.shared.contract import Agent, Format, Reader
from runcost_action.files.lines import JSON_FAULTS, Probe
from runcost_action.runs.patchmill import RECORD_MARKERS

RUN_RECORDS = "runs.patchmill_records"
SAVED_REPORTS = "load.saved_reports"
UNSUPPORTED_AGENTS = "agents.unsupported"
_LONGEST_VALUE = 100
_MARKERS = {
    SAVED_REPORTS: "promptTokens stages",
    UNSUPPORTED_AGENTS: UNSUPPORTED_MARKERS,
    **{agent.module: agent.markers for agent in AGENTS},
    RUN_RECORDS: RECORD_MARKERS,
}


class _Marker(NamedTuple):
    rank: int
    module: str
    words: list[str]


def _index() -> dict[str, dict[bytes | None, list[_Marker]]]:
    """The markers by their first key, and then by that key's value as JSON, or None for any value."""
    index: dict[str, dict[bytes | None, list[_Marker]]] = defaultdict(lambda: defaultdict(list))
    for rank, (module, markers) in enumerate(_MARKERS.items()):
        for words in map(str.split, markers.split(",")):
            path, _, value = words[0].partition("=")
            key, is_nested, _ = path.partition(".")
            wanted = f'"{value}"'.encode() if value and not is_nested else None
            index[key][wanted].append(_Marker(rank, module, words if is_nested else words[1:]))
    return index


_INDEX = _index()
_OBJECT_START = re.compile(rb'\{\s*"')
_decode_lines = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode_lines


def may_hold_marker(lines: bytes) -> bool:
    """Judges many lines at once. That turns down 21 MB in 0.1 s, where one by one takes over 1 s."""
    try:
        records = _decode_lines(lines.replace(b"NaN", b"0"))  # Python writes it, as in a log of training metrics.
    except JSON_FAULTS:
        return b'":' in lines or _OBJECT_START.search(lines) is not None
    keys = set().union(*records)
    for key in _INDEX.keys() & keys:
        by_value = _INDEX[key]
        values = {bytes(record[key]) for record in records if key in record} if by_value.keys() - {None} else set()
        for value in by_value.keys() & {None, *values}:
            if any(keys.issuperset(map(_top_key, marker.words)) for marker in by_value[value]):
                return True
    return False


def _top_key(word: str) -> str:
    return word.partition("=")[0].partition(".")[0]


def format_of(record: Probe) -> tuple[str, Format] | None:
    """The module that reads this record, and the format."""
    for module in marked_for(record):
        for log_format in reader(module).formats:
            if log_format.recognises(record):
                return module, log_format
    return None


def marked_for(record: Probe) -> Iterator[str]:
    """The modules whose markers this record has, best first."""
    markers: list[_Marker] = []
    for key in _INDEX.keys() & record.fields:
        by_value = _INDEX[key]
        markers += by_value.get(None, ())
        if len(value := record.fields[key]) < _LONGEST_VALUE:
            markers += by_value.get(bytes(value), ())
    for _, module, words in sorted(markers):
        if not words or all(_holds(record, word) for word in words):
            yield module


def other_format(record: Probe, module: str, current: Format) -> tuple[str, Format] | None:
    """The agent's log that this record starts, if it is no part of the `current` one."""
    match = format_of(record)
    if match is None or match[1] is current or match[0] in (RUN_RECORDS, SAVED_REPORTS):
        return None
    return None if match[0] == module and current.recognises(record) else match


def hints_at_other_agent(record: Probe, module: str) -> bool:
    marked = set(marked_for(record))
    return module not in marked and any(map(is_agent, marked))


def is_agent(module: str | None) -> bool:
    return module not in (None, RUN_RECORDS, SAVED_REPORTS, UNSUPPORTED_AGENTS)


def _holds(record: Probe, word: str) -> bool:
    path, _, value = word.partition("=")
    *outer, key = path.split(".")
    for name in outer:
        record = record.inner(name)
    return record.get(key) == value if value else key in record


@cache
def reader(module: str) -> Reader:
    if is_agent(module):
        return agent(module)
    found: Reader = import_module(f"runcost_action.{module}").READER
    return found


@cache
def agent(module: str) -> Agent:
    imported = import_module(f"runcost_action.agents.{module}")
    if hasattr(imported, "__path__"):
        imported = import_module(f"{imported.__name__}.agent")
    found: Agent = imported.AGENT
    return found


@cache
def format_named(module: str, name: str) -> Format:
    return next(found for found in reader(module).formats if found.name == name)


def all_formats() -> Iterator[tuple[str, Format]]:
    """Imports every reader."""
    return ((module, log_format) for module in _MARKERS for log_format in reader(module).formats)


def with_databases() -> Iterator[Agent]:
    return (agent(entry.module) for entry in AGENTS if SQLITE_FILE in entry.markers)
