"""The pass over the bytes: each piece of a file becomes a short list of facts."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from runcost_action import limits
from runcost_action.agents.shared.session import Caveat
from runcost_action.files.lines import is_json_lines, read_lines
from runcost_action.files.listing import LogFile
from runcost_action.files.records import Flaws, Records
from runcost_action.load.detect import Recognised, recognise

# Where files are cut does not depend on the number of cores, so neither does any result.
PIECE_BYTES = 8 * 2**20
_LONGEST_OPENING = 2**20  # Every piece reads the record that its file was recognised by.


class Piece(Struct, frozen=True, array_like=True, gc=False):
    """The lines of a file that start in a range of its bytes."""

    file: LogFile
    start: int = 0
    end: int = limits.MAX_TOTAL_BYTES

    @property
    def size(self) -> int:
        return (self.end if self.end < self.file.size else self.file.size) - self.start


class Scanned(Struct, frozen=True, array_like=True, gc=False):
    module: str | None = None  # None if the file is no agent's log.
    format: str = ""
    facts: Any = ()
    flaws: Flaws = field(default_factory=Flaws)
    unreadable: Caveat | None = None


def cut(file: LogFile) -> list[Piece]:
    if file.size > 2 * PIECE_BYTES and file.member is None and is_json_lines(file):
        with recognise(file) as found:
            if isinstance(found, Recognised) and found.by_line and len(found.opening.text) < _LONGEST_OPENING:
                return [Piece(file, start, start + PIECE_BYTES) for start in range(0, file.size, PIECE_BYTES)]
    return [Piece(file)]


def scan(piece: Piece) -> Scanned:
    with recognise(piece.file) as found:
        if isinstance(found, Flaws):
            return Scanned(flaws=found)
        if isinstance(found, Caveat):
            return Scanned(unreadable=found)
        if piece.start == 0:
            return scan_texts(piece, found, found.texts)
        with piece.file.open() as stream:
            stream.seek(piece.start - 1)
            start = piece.start - 1 + len(stream.readline(piece.size + 1))  # That line belongs to an earlier piece.
            return scan_texts(Piece(piece.file, start, piece.end), found, read_lines(piece.file, stream))


def scan_texts(piece: Piece, found: Recognised, texts: Iterator[bytes]) -> Scanned:
    records: Records[Any] = Records(piece.file, texts, found.format, found.opening, piece.start, piece.end)
    return Scanned(found.module, found.format.name, list(found.format.scan(records)), records.flaws)


def join(parts: list[Scanned]) -> Scanned:
    """The results for consecutive pieces of one file, as one."""
    if len(parts) == 1:
        return parts[0]
    flaws = next((part.flaws for part in parts if part.flaws.damaged), Flaws())
    facts = [fact for part in parts for fact in part.facts]
    return replace(parts[0], facts=facts, flaws=replace(flaws, cut_off=any(part.flaws.cut_off for part in parts)))
