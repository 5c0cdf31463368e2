"""From bytes to pieces of JSON text, and a cheap first look inside one."""

import re
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from itertools import chain
from typing import Any, BinaryIO

import msgspec

from runcost_action import limits
from runcost_action.files.listing import LogFile

# RecursionError is what very deep nesting raises.
JSON_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_OPENS_DOCUMENT = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{][\[{\s]*\Z")
# What a terminal, a job log or an event stream puts before a record: a BOM, escapes, a timestamp, "data:".
_FRAMING = re.compile(rb"(?:\xef\xbb\xbf|\x1b\[[0-9;?]*[A-Za-z]|\d{4}-\d\d-\d\dT[\d:.]+Z |data:|\s)*")
_LOOKS_LIKE_JSON = re.compile(rb'(?:\[\s*)?\{\s*(?:"|\Z)')
# Sound escapes to step over, then a lone surrogate, then a run of bytes that may not be UTF-8.
_SUSPECT = re.compile(rb"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})|[\x80-\xff]+")

_decode_shallow = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw] | str | float | bool | None).decode


class Probe:
    """A JSON object whose values are decoded only when asked for."""

    __slots__ = ("fields", "text")

    def __init__(self, text: bytes | msgspec.Raw, fields: dict[str, msgspec.Raw]) -> None:
        self.text = text
        self.fields = fields

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def get(self, key: str) -> Any:
        try:
            return msgspec.json.decode(self.fields[key]) if key in self.fields else None
        except JSON_FAULTS:
            return None

    def inner(self, key: str) -> "Probe":
        """The object under `key`, or an empty one. Unlike `get`, this does not copy a long text inside it."""
        text = self.fields.get(key, b"{}")
        try:
            fields = _decode_shallow(text)
        except JSON_FAULTS:
            fields = None
        return Probe(text, fields if isinstance(fields, dict) else {})


def is_json_lines(file: LogFile) -> bool:
    """Whether the name promises that every line is a record."""
    return file.name.lower().endswith((".jsonl", ".ndjson"))


def read_lines(file: LogFile, stream: BinaryIO) -> Iterator[bytes]:
    """Lines end at \\n alone. One past the limit is cut short, so that it fails to decode and is refused."""
    longest = limits.MAX_RECORD_BYTES + len(b"\r\n")
    return iter(stream) if file.size < longest else iter(partial(stream.readline, longest), b"")


def read_texts(file: LogFile, stream: BinaryIO) -> Iterator[bytes]:
    """The lines of a file, with the lines of each indented JSON document joined into one text."""
    lines = read_lines(file, stream)
    first = next(lines, b"")
    lines = chain([first], lines)
    return lines if is_json_lines(file) and not _OPENS_DOCUMENT.match(first) else _join_documents(file, lines)


def objects_in(text: bytes) -> Iterator[Probe]:
    """The object, or the objects of the array, that `text` is. Raises one of JSON_FAULTS if it is not JSON."""
    try:
        value = _decode_shallow(text)
    except JSON_FAULTS:
        if not looks_like_json(text):
            raise
        text = repair(text)
        value = _decode_shallow(text)
    if isinstance(value, dict):
        yield Probe(text, value)
    elif isinstance(value, list):
        for item in value:
            if isinstance(fields := _decode_shallow(item), dict):
                yield Probe(item, fields)


def looks_like_json(text: bytes) -> bool:
    return _LOOKS_LIKE_JSON.match(text, _framing_length(text)) is not None


def repair(text: bytes) -> bytes:
    """Drop the framing, and replace what agents really write but msgspec rejects: bad UTF-8 and lone surrogates."""
    view, mended, done = memoryview(text), BytesIO(), _framing_length(text)  # A line may be too long to copy twice.
    for match in _SUSPECT.finditer(text, done):
        sound = "\ufffd" if match[1] else match[0].decode(errors="replace")
        mended.writelines((view[done : match.start()], sound.encode()))
        done = match.end()
    mended.write(view[done:])
    return mended.getvalue()


def _framing_length(text: bytes) -> int:
    framing = _FRAMING.match(text, 0, 256)
    return framing.end() if framing else 0


def _join_documents(file: LogFile, lines: Iterator[bytes]) -> Iterator[bytes]:
    for line in lines:
        if not _OPENS_DOCUMENT.match(line):
            yield line
            continue
        document = bytearray(line)
        for part in lines:
            limits.check_record(file.name, len(document) + len(part))
            document += part
            if part[:1] in b"]}":
                break
        yield bytes(document)
