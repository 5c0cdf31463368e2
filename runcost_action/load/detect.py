"""Which agent's log a file is, judged by its content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from runcost_action import limits
from runcost_action.agents.registry import AGENTS
from runcost_action.agents.shared.contract import Format
from runcost_action.agents.shared.session import Caveat, gap
from runcost_action.files.lines import (
    JSON_FAULTS,
    Probe,
    is_json_lines,
    looks_like_json,
    objects_in,
    read_texts,
)
from runcost_action.files.listing import BUFFER_BYTES, LogFile, cannot_read
from runcost_action.files.records import NOT_JSON, Flaws, Medium, is_blank
from runcost_action.load import readers

_BINARY = re.compile(
    rb"SQLite format 3\0|\x1f\x8b|\x28\xb5\x2f\xfd|PK\x03\x04|\xff\xfe|\xfe\xff|\x89PNG|\0\x05\x16\x07"
)
_PACKED_JSON = re.compile(r"\.(?:jsonl?|ndjson)\.(?:gz|zst|zip)\Z|\.(?:tar\.gz|tgz)\Z", re.IGNORECASE)
_UTF16_JSON = re.compile(rb"(?:\xff\xfe|\xfe\xff\0)[\[{]\0")
_BROKEN_DOCUMENT = re.compile(rb'\s*(?:[\[{]\s|"\w+":)')  # An indented one, with or without its first line.
# An answer or a patch may quote a log, and on Windows SQLite locks its `-shm` file.
_NEVER_LOGS = (".md", ".patch", ".diff", "-shm")
_KEPT_BYTES = 2**20

COMPRESSED = gap("compressed-log", "A compressed file among the logs was not read. Upload logs uncompressed.")


class Recognised(NamedTuple):
    module: str
    format: Format
    opening: Probe
    texts: Iterator[bytes]  # The whole file, from its start.
    by_line: bool  # Any run of the file's lines can be read on its own.


@contextmanager
def recognise(file: LogFile) -> Iterator[Recognised | Caveat | Flaws]:
    """Open a file as an agent's log. Otherwise give the reason it is not read, or its flaws (none if it is no log)."""
    if file.name.lower().endswith(_NEVER_LOGS):
        yield Flaws()
        return
    try:
        with file.open() as stream:
            head = stream.peek(BUFFER_BYTES)
            if _BINARY.match(head):
                yield _recognise_binary(file, head)
            else:
                yield _recognise_text(file, head, read_texts(file, stream))
    except OSError as error:
        raise cannot_read(file.name, error) from error


def _recognise_binary(file: LogFile, head: bytes) -> Recognised | Caveat | Flaws:
    for agent in readers.with_databases():
        for binary in agent.binary_formats:
            if binary.recognises(file, head):
                if isinstance(binary.content, Caveat):
                    return binary.content
                found = _recognise_text(file, b"", iter(binary.content(file)))
                return found._replace(by_line=False) if isinstance(found, Recognised) else found
    if _PACKED_JSON.search(file.name) or (head.startswith(b"PK") and b".jsonl" in head):
        return COMPRESSED
    if _UTF16_JSON.match(head):
        return Flaws(True, 0, "it is UTF-16 text, and logs must be UTF-8")
    return Flaws()


def _recognise_text(file: LogFile, head: bytes, texts: Iterator[bytes]) -> Recognised | Caveat | Flaws:
    strict, flaws, offset, after_text = is_json_lines(file), Flaws(), 0, False
    seen: list[bytes] = []
    for text in texts:
        limits.check_record(file.name, len(text) - text.endswith(b"\n"))
        if offset < _KEPT_BYTES:
            seen.append(text)
        try:
            for probe in objects_in(text):
                if match := readers.format_of(probe):
                    module, found = match
                    if strict or not after_text or found.medium is not Medium.STRICT:
                        whole = chain(seen, texts) if offset < _KEPT_BYTES else _read_again(file)
                        return Recognised(module, found, probe, whole, strict and text.find(b"\n", 0, -1) < 0)
        except JSON_FAULTS:
            if not is_blank(text):
                after_text = True
                if strict or looks_like_json(text):
                    flaws.add(offset, NOT_JSON)
        offset += len(text)
    if after_text and (caveat := _unread_text(head)):
        return caveat
    if after_text and (flaws.damaged or looks_like_json(head) or _BROKEN_DOCUMENT.match(head)):
        for _, found in readers.all_formats():
            if found.signature and re.search(found.signature, head):
                return Flaws(True, flaws.first_offset, f"it looks like {found.name}, but {NOT_JSON}")
    return flaws if strict else Flaws()


def _unread_text(head: bytes) -> Caveat | None:
    known = (entry for agent in AGENTS for entry in readers.agent(agent.module).unread_text)
    return next((caveat for pattern, caveat in known if pattern.search(head)), None)


def _read_again(file: LogFile) -> Iterator[bytes]:
    with file.open() as stream:
        yield from read_texts(file, stream)
