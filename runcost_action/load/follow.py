"""Keeps the facts of logs that are still being written, and scans only what was added."""

from collections.abc import Iterator
from io import FileIO
from os import fstat
from typing import NamedTuple

from runcost_action import limits
from runcost_action.files.lines import JSON_FAULTS, objects_in
from runcost_action.files.listing import BUFFER_BYTES, LogFile, cannot_read
from runcost_action.load import workers
from runcost_action.load.detect import Recognised, recognise
from runcost_action.load.scan import Piece, Scanned, cut, join, scan

_SEAM_BYTES = 512


class Extent(NamedTuple):
    """How much of a file is there to be read."""

    edition: object = None  # Stays equal for as long as the file only grows.
    end: int = limits.MAX_TOTAL_BYTES


class _Mark(NamedTuple):
    """Where the whole records of a text file end, and enough about it to know the file again."""

    end: int
    seam: int


class _Known(NamedTuple):
    version: tuple[LogFile, LogFile | None]  # A database changes with its `-wal` file.
    mark: _Mark | None  # None for a zip's member or a binary file.
    edition: object
    scanned: Scanned


class Follower:
    def __init__(self) -> None:
        self._known: dict[object, _Known] = {}
        self._listed: dict[object, LogFile] = {}

    def expect(self, files: list[LogFile]) -> None:
        """Take a new listing, and forget the files that are gone."""
        self._listed = {_key(file): file for file in files}
        self._known = {key: known for key, known in self._known.items() if key in self._listed}

    def scan_files(self, files: list[LogFile]) -> list[Scanned]:
        afresh: dict[LogFile, _Mark | None] = {}
        for file in files:
            known = self._known.get(_key(file))
            if known and known.version == self._version(file):
                continue
            try:
                mark = _mark(file)
                grown = _grown(file, known, mark) if known and mark else None
            except OSError as error:
                raise cannot_read(file.name, error) from error
            if known and grown:
                self._known[_key(file)] = _Known(self._version(file), mark, known.edition, grown)
            else:
                afresh[file] = mark
        results = workers.scan_files(list(afresh), lambda *_: None, lambda file: _pieces(file, afresh[file]))
        for (file, mark), scanned in zip(afresh.items(), results, strict=True):
            not_there_yet = mark and scanned.flaws.damaged and (scanned.flaws.first_offset or 0) >= mark.end
            self._known[_key(file)] = _Known(
                self._version(file), mark, object(), Scanned() if not_there_yet else scanned
            )
        return [self._known[_key(file)].scanned for file in files]

    def extent_of(self, file: LogFile) -> Extent:
        known = self._known[_key(file)]
        return Extent(known.edition, known.mark.end) if known.mark else Extent(known.edition)

    def _version(self, file: LogFile) -> tuple[LogFile, LogFile | None]:
        return file, self._listed.get((file.source, file.name + "-wal", None))


def _key(file: LogFile) -> tuple[int, str, int | None]:
    return file.source, file.name, file.member


def _pieces(file: LogFile, mark: _Mark | None) -> Iterator[Piece]:
    for piece in cut(file):
        if mark is None:
            yield piece
        elif piece.start < mark.end or not piece.start:
            yield Piece(file, piece.start, min(piece.end, mark.end))


def _grown(file: LogFile, known: _Known, mark: _Mark) -> Scanned | None:
    """The facts with those of the added lines, or None if the file has to be read from its start."""
    before, old = known.scanned, known.mark
    if not old or not before.module or before.flaws.cut_off or file.size <= known.version[0].size:
        return None
    with FileIO(file.path) as stream, recognise(file) as found:
        by_line = isinstance(found, Recognised) and b"\n" not in bytes(found.opening.text).strip()
        if not by_line or _seam(stream, old.end) != old.seam:
            return None
    if mark.end <= old.end:
        return before if mark == old else None
    added = scan(Piece(file, old.end, mark.end))
    # Damage is confirmed by a whole read, which is how every other command would find it.
    is_sound = added.format == before.format and (before.flaws.damaged or not added.flaws.damaged)
    return join([before, added]) if is_sound else None


def _mark(file: LogFile) -> _Mark | None:
    if file.member is not None:
        return None
    with FileIO(file.path) as stream:
        if b"\0" in stream.read(_SEAM_BYTES):
            return None
        end = _last_line_start(stream, file.size)
        stream.seek(end)
        if _is_record(stream.read(min(file.size - end, limits.MAX_RECORD_BYTES))):
            end = file.size
        return _Mark(end, _seam(stream, end))


def _last_line_start(stream: FileIO, size: int) -> int:
    end, block = size, 1  # Most files end in a newline.
    while end > 0:
        start = stream.seek(max(end - block, 0))
        if (newline := stream.read(end - start).rfind(b"\n")) >= 0:
            return start + newline + 1
        end, block = start, BUFFER_BYTES
    return 0


def _is_record(text: bytes) -> bool:
    try:
        return bool(list(objects_in(text)))
    except JSON_FAULTS:
        return False


def _seam(stream: FileIO, end: int) -> int:
    length = min(end, _SEAM_BYTES)
    stream.seek(0)
    first = stream.read(length)
    stream.seek(end - length)
    return hash((fstat(stream.fileno()).st_ino, first, stream.read(length)))
