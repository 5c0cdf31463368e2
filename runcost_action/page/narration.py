"""Turns logs into transcripts, within one budget for the whole page."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from runcost_action.agents.shared.contract import Narrator
from runcost_action.agents.shared.session import Session
from runcost_action.agents.shared.transcript import Transcript, Transcripts
from runcost_action.files.lines import read_lines
from runcost_action.files.listing import LogFile
from runcost_action.files.records import Records
from runcost_action.load.detect import Recognised, recognise
from runcost_action.load.follow import Extent
from runcost_action.load.reading import Reading

BUDGET = 2_500_000  # Characters.
_ROOM_FOR_STEP, _ROOM_FOR_PART = 25_000, 2_000  # With less than this, a transcript is not worth showing.
_MAX_PARTS = 200
_MAX_RECORDS = 300_000  # Decoded from one file before skipping to its end.
_END_BYTES = 2**20  # The end of a file is never skipped.

_Part = tuple[LogFile, str]


class Narration:
    """Remembers how far each file was narrated, so that `tell` decodes only what was added since the last call."""

    def __init__(self, extent_of: Callable[[LogFile], Extent] = lambda _: Extent()) -> None:
        self._extent_of = extent_of
        self._stories: dict[object, _Story] = {}

    def tell(self, sessions: list[Session], reading: Reading) -> list[list[Transcript] | None]:
        """The transcripts of each session, or None if it found no room. Earlier sessions are preferred."""
        chosen = _affordable(sessions)
        keys: dict[LogFile, set[str]] = defaultdict(set)
        for session in chosen:
            for file, key in _parts(session):
                keys[file].add(key)
        earlier, self._stories = self._stories, {}
        told: dict[_Part, Transcript] = {}
        left, waiting = BUDGET, sum(map(len, keys.values()))
        for file in sorted(keys, key=lambda file: file.size / len(keys[file])):  # Large logs get what small ones leave.
            if narrator := reading.logs[file].narrator:
                extent = self._extent_of(file)
                identity = file.source, file.name, file.member, extent.edition
                story = earlier.get(identity)
                if story is None or not story.can_tell(keys[file]):
                    story = _Story(narrator)
                story.read(file, extent.end, keys[file], left // waiting)
                self._stories[identity] = story
                told.update(((file, key), story.transcripts[key]) for key in keys[file])
                left -= sum(story.transcripts[key].used for key in keys[file])
            waiting -= len(keys[file])
        return [_in_order(session, told) if index < len(chosen) else None for index, session in enumerate(sessions)]


def _parts(session: Session) -> list[_Part]:
    """Some agents have a transcript for each turn. Of very many, the first and the last are told."""
    parts = list(session.transcripts)
    return parts if len(parts) <= _MAX_PARTS else parts[: _MAX_PARTS // 2] + parts[-_MAX_PARTS // 2 :]


def _in_order(session: Session, told: dict[_Part, Transcript]) -> list[Transcript]:
    transcripts = [told[part] for part in _parts(session) if part in told]
    if len(session.transcripts) > _MAX_PARTS:
        transcripts.insert(_MAX_PARTS // 2, gap := Transcript())
        gap.skip()
    return transcripts


def _affordable(sessions: list[Session]) -> list[Session]:
    sharing = Counter(file for session in sessions for file, _ in session.transcripts)
    promised = 0
    for index, parts in enumerate(map(_parts, sessions)):
        size = sum(file.size // sharing[file] for file, _ in parts)
        promised += max(min(size, _ROOM_FOR_STEP), _ROOM_FOR_PART * len(parts))
        if promised > BUDGET:
            return sessions[:index]
    return sessions


class _Story:
    """One file's transcripts so far."""

    def __init__(self, narrator: Callable[[Transcripts], Narrator]) -> None:
        self.transcripts = Transcripts()
        self.transcripts.room = 0
        self._narrator = narrator(self.transcripts)
        self._keys: set[str] = set()
        self._position = 0

    def can_tell(self, keys: set[str]) -> bool:
        """False if one of these transcripts began while it was not wanted."""
        return not self._position or self.transcripts.keys().isdisjoint(keys - self._keys)

    def read(self, file: LogFile, end: int, keys: set[str], room: int) -> None:
        for key in keys | self._keys:
            self.transcripts[key].resize(room if key in keys else 0)
        self._keys = keys
        if self._position >= end:
            return
        with recognise(file) as found:
            if not isinstance(found, Recognised):
                return
            if self._position:
                with file.open() as stream:
                    stream.seek(self._position)
                    self._narrate(file, found._replace(texts=read_lines(file, stream)), end)
            else:
                self._narrate(file, found, end)
        self._position = end

    def _narrate(self, file: LogFile, found: Recognised, end: int) -> None:
        dialect = replace(found.format, record=self._narrator.record, may_hold_usage=lambda _: False)
        records: Records[Any] = Records(file, self._worth_decoding(file, found.texts, end), dialect, found.opening)
        for record in records:
            with suppress(RecursionError):  # A value can be shallow enough to decode and too deep to print.
                self._narrator.add(record)

    def _worth_decoding(self, file: LogFile, texts: Iterator[bytes], end: int) -> Iterator[bytes]:
        """The texts up to `end`, without the middle of the file once every transcript is full."""
        unfilled = [self.transcripts[key] for key in self._keys]
        position, ending, skipping = self._position, file.size - _END_BYTES, False
        for number, text in enumerate(texts):
            if position >= end:
                return
            position += len(text)
            while unfilled and unfilled[-1].gap is not None:
                unfilled.pop()
            if position > ending or (unfilled and number < _MAX_RECORDS):
                yield text
            elif not skipping:
                skipping = True
                for key in self._keys:
                    self.transcripts[key].skip()
