"""Typed records from JSON text, and the one place that decides what counts as damage."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec

from runcost_action import limits
from runcost_action.files.lines import JSON_FAULTS, Probe, is_json_lines, looks_like_json, objects_in, repair
from runcost_action.files.listing import LogFile

Record = TypeVar("Record")

NOT_JSON = "it is not valid JSON"
_BLANK = re.compile(rb"[\s\xef\xbb\xbf]*")


class Medium(Enum):
    """How a log was written, which decides what may be wrong with its lines without being damage."""

    STRICT = auto()  # Nothing.
    HISTORY = auto()  # The last line may be cut off, which makes the total a lower bound.
    STDOUT = auto()  # That, and there may be plain text between the records.
    PROGRESS = auto()  # Anything, since it holds no usage.
    SESSION_FILE = STRICT
    EVENT_STREAM = HISTORY


class Dialect(msgspec.Struct, frozen=True, kw_only=True):
    """How one kind of log writes its records."""

    record: Any  # The msgspec type of a record. Undeclared fields are validated as JSON and skipped.
    medium: Medium = Medium.HISTORY
    # Whether a record that has one of the agent's markers could only come from this kind of log.
    recognises: Callable[[Probe], bool] = lambda _: True
    may_hold_usage: Callable[[Probe], bool] = lambda _: True  # Asked of a record that does not fit `record`.
    salvage: Callable[[Probe], Any] = lambda _: None  # What is readable of such a record, for `allow-partial`.


class Flaws(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """What could not be read in a run of lines."""

    damaged: bool = False
    first_offset: int | None = None
    first_problem: str = ""
    cut_off: bool = False

    def add(self, offset: int | None, problem: str) -> None:
        if not self.damaged:
            self.damaged, self.first_offset, self.first_problem = True, offset, problem


@cache
def decoder(record_type: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(record_type).decode


class Records(Generic[Record]):
    """The records in a run of lines. While it is iterated, `offset` is where the current one starts in the file."""

    def __init__(
        self,
        file: LogFile,
        texts: Iterable[bytes],
        dialect: Dialect,
        opening: Probe,
        start: int = 0,
        end: int = limits.MAX_TOTAL_BYTES,
    ) -> None:
        self.file = file
        self.opening = opening  # The record that the file was recognised by, whichever lines these are.
        self.offset = start
        self.flaws = Flaws()
        self.medium = dialect.medium  # A scan may change it, once the records show how the log was written.
        self._texts, self._end, self._dialect = texts, end, dialect
        self._decode: Callable[[Any], Record] = decoder(dialect.record)

    def __iter__(self) -> Iterator[Record]:
        decode, position, end = self._decode, self.offset, self._end
        for text in self._texts:
            if position >= end:
                break
            self.offset = position
            position += len(text)
            try:
                record = decode(text)
            except JSON_FAULTS:
                yield from self._look_closer(text)
            else:
                yield record

    def damaged(self, problem: str) -> None:
        """Report the current record as unreadable. `problem` completes "<file>, line <n>: ..."."""
        self.flaws.add(self.offset, problem)

    def _look_closer(self, text: bytes) -> Iterator[Record]:
        limits.check_record(self.file.name, len(text) - text.endswith(b"\n"))
        try:
            for probe in objects_in(text):
                try:
                    record = self._decode_repaired(probe)
                except msgspec.ValidationError as error:
                    if self._dialect.may_hold_usage(probe):
                        self.damaged(f"a record has an unexpected shape ({error})")
                        yield from filter(None, [self._dialect.salvage(probe)])
                else:
                    yield record
        except JSON_FAULTS:
            self._judge_malformed(text)

    def _decode_repaired(self, probe: Probe) -> Record:
        try:
            return self._decode(probe.text)
        except UnicodeDecodeError:
            return self._decode(repair(bytes(probe.text)))

    def _judge_malformed(self, text: bytes) -> None:
        medium = self.medium
        if medium is Medium.PROGRESS or is_blank(text):
            return
        if medium is Medium.STRICT:
            self.damaged(NOT_JSON)
        elif not looks_like_json(text) and (medium is Medium.STDOUT or not is_json_lines(self.file)):
            if self._hides_record(text):
                self.damaged("a record is joined to other text")
        elif self.offset + len(text) >= self.file.size - len(b"\r\n"):
            self.flaws.cut_off = True
        else:
            self.damaged(NOT_JSON)

    def _hides_record(self, text: bytes) -> bool:
        """Whether plain text runs into a record of this log, as when stderr is written to the same file."""
        start = text.find(b'{"')
        try:
            probes = objects_in(text[start:]) if start > 0 else ()
            return any(map(self._dialect.recognises, probes))
        except JSON_FAULTS:
            return False


def is_blank(text: bytes) -> bool:
    return _BLANK.fullmatch(text) is not None
