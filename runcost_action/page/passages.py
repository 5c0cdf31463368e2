"""Ties a step's entries to its responses, by their places in the log.

A response owns what the model said after the previous response's usage, up to its own. With usage at offsets 100 and
300, a tool call at 250 belongs to the second response. A prompt owns the responses up to the next prompt.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from runcost_action.agents.shared.session import Session, Usage
from runcost_action.agents.shared.transcript import Entry, Message, ToolCall
from runcost_action.limits import MAX_TOTAL_BYTES
from runcost_action.page.narration import Told, place_of
from runcost_action.page.spent import Spent, spent_by


class Prompt(NamedTuple):
    message: Message
    spent: Spent
    duration_ms: int | None


class Passage(Struct, gc=False):
    """A response with what the model said in it, or one entry that belongs to no response."""

    entries: list[Entry]
    told: Told | None  # None for usage whose record is in none of the step's transcripts.
    offset: int
    response: int | None = None  # An index into the session's usage.
    prompt: Prompt | None = None  # The one that this passage is, or answers.
    is_whole: bool = True  # False if some of its records were not read.
    unread: Sequence[int] = ()  # In place of `response`: a run of responses that were not read at all.

    @property
    def responses(self) -> Sequence[int]:
        return self.unread if self.response is None else [self.response]

    @property
    def is_prompt(self) -> bool:
        return self.prompt is not None and bool(self.entries) and self.entries[0] is self.prompt.message


def passages_of(session: Session, parts: list[Told], others: list[Session], step_id: str) -> list[Passage]:
    """Every usage of the session is in exactly one passage. `others` share a transcript with this session."""
    passages: list[Passage] = []
    untold = set(range(len(session.usage)))
    uses = Counter[str]()
    for told in parts:
        held = [index for index, usage in enumerate(session.usage) if (usage.file or session.file) == told.file]
        held.sort(key=lambda index: place_of(session.usage[index]))
        untold.difference_update(held)
        entries = [_with_page_id(entry, step_id, uses) for entry in _own_entries(session, told, others)]
        passages += _Weaver(session, told, held).passages(entries)
    return passages + [Passage([], None, 0, index) for index in sorted(untold)]


def _with_page_id(entry: Entry, step_id: str, uses: Counter[str]) -> Entry:
    name = f"{step_id}-{crc32(entry.id.encode(errors='replace')):x}"
    uses[name] += 1
    return replace(entry, id=name if uses[name] == 1 else f"{name}-{uses[name]}")


def _own_entries(session: Session, told: Told, others: list[Session]) -> list[Entry]:
    """A process and the one that resumes it write to one transcript. A prompt goes to the step that answered it."""
    stretches = _stretches(told.entries)
    answers = sorted(
        (place_of(usage), usage.at or 0, owner is session)
        for owner in ((session, *others) if others else ())
        for usage in owner.usage
        if (usage.file or owner.file) == told.file
    )
    if not answers:
        return [entry for stretch in _without_copies(stretches, session, told) for entry in stretch]
    own = []
    for stretch in stretches:
        next_answer = bisect_left(answers, (stretch[0].offset, stretch[0].at or 0, False))
        if answers[min(next_answer, len(answers) - 1)][-1]:
            own += stretch
    return own


def _without_copies(stretches: list[list[Entry]], session: Session, told: Told) -> list[list[Entry]]:
    """The log of a resume or a fork may open with copies of prompts that were answered before the step started."""
    first = next((usage for usage in session.usage if (usage.file or session.file) == told.file), None)
    if first is None or first.kind == "sum":
        return stretches
    copies = 0
    for stretch, following in pairwise(stretches):
        was_answered = any(map(_is_models, stretch)) or bool(told.story.skipped)
        is_earlier = 0 < (stretch[-1].at or 0) < (session.started or 0)
        holds_first_response = (first.offset, first.at or 0) < (following[0].offset, following[0].at or 0)
        if holds_first_response or not (was_answered and is_earlier):
            break
        copies += 1
    return stretches[copies:]


def _stretches(entries: list[Entry]) -> list[list[Entry]]:
    """The entries, split before each prompt."""
    stretches: list[list[Entry]] = []
    for entry in entries:
        if not stretches or _is_prompt(entry):
            stretches.append([])
        stretches[-1].append(entry)
    return stretches


def _is_prompt(entry: Entry) -> bool:
    return isinstance(entry, Message) and entry.kind in ("prompt", "command")


def _is_models(entry: Entry) -> bool:
    return isinstance(entry, ToolCall) or entry.kind in ("text", "reasoning")


class _Weaver:
    """Merges one file's entries with the usage in that file. A position is an index into `held`."""

    def __init__(self, session: Session, told: Told, held: list[int]) -> None:
        self._told, self._held = told, held
        self._usages = [session.usage[index] for index in held]
        self._offsets = [place_of(usage) for usage in self._usages]
        self._only_sums = all(usage.kind == "sum" for usage in self._usages)

    def passages(self, entries: list[Entry]) -> list[Passage]:
        stretches = _stretches(entries) or [[]]
        passages: list[Passage] = []
        start, is_summed = 0, True
        for number, stretch in enumerate(stretches, 1):
            end = len(self._held) if number == len(stretches) else max(start, self._position(stretches[number][0]))
            prompt = self._prompt(stretch, self._usages[start:end], is_summed)
            passages += self._weave(stretch, start, end, prompt)
            is_summed = end > start or (is_summed and not any(map(_is_models, stretch)))
            start = end
        return self._with_skips(passages) if self._only_sums else passages

    def _position(self, entry: Entry) -> int:
        """Of the first usage at or after an entry. Within one JSON document, the times decide."""
        first, end = bisect_left(self._offsets, entry.offset), bisect_right(self._offsets, entry.offset)
        if end - first < 2 or entry.at is None:
            return first
        return bisect_left(self._usages, entry.at, first, end, key=lambda usage: usage.at or entry.at or 0)

    def _prompt(self, stretch: list[Entry], usages: list[Usage], is_summed: bool) -> Prompt | None:
        """A sum is a prompt's cost only if it cannot hold an earlier prompt's, or the log's other responses."""
        if not stretch or not isinstance(message := stretch[0], Message) or not _is_prompt(message):
            return None
        if not (self._only_sums and is_summed):
            usages = [usage for usage in usages if usage.kind != "sum"]
        times = [item.at for item in (*filter(_is_models, stretch), *usages[-1:]) if item.at]
        return Prompt(message, spent_by(usages), max(max(times) - message.at, 0) if times and message.at else None)

    def _weave(self, stretch: list[Entry], position: int, end: int, prompt: Prompt | None) -> Iterator[Passage]:
        """Yields the entries in order, with the usages from `position` up to `end` in their places."""
        current: Passage | None = None  # The passage of the usage before `position`, while entries may join it.
        for entry in stretch:
            owner = min(self._position(entry), end)
            is_in_response = _is_models(entry) or self._is_error_of(entry, owner)
            if is_in_response and current and owner < position:
                current.entries.append(entry)
                continue
            if not _is_prompt(entry):
                yield from self._wordless(position, owner, prompt)
                position = max(position, owner)
            if is_in_response and owner == position < end and self._usages[owner].kind != "sum":
                current = self._response(owner, [entry], prompt)
                position += 1
                yield current
            else:
                current = None
                yield Passage([entry], self._told, entry.offset, prompt=prompt)
        yield from self._wordless(position, end, prompt)

    def _wordless(self, start: int, end: int, prompt: Prompt | None) -> Iterator[Passage]:
        """Usages that own no entry. In a log that was read in parts, that is because they were skipped."""
        if self._told.story.skipped and start < end and self._usages[start].kind != "sum":
            yield Passage([], self._told, self._offsets[start], is_whole=False, unread=self._held[start:end])
        else:
            yield from (self._response(position, [], prompt) for position in range(start, end))

    def _is_error_of(self, entry: Entry, position: int) -> bool:
        """Whether this is an error in the very record of a usage."""
        is_error = isinstance(entry, Message) and entry.kind == "error"
        return is_error and position < len(self._offsets) and self._offsets[position] == entry.offset

    def _response(self, position: int, entries: list[Entry], prompt: Prompt | None) -> Passage:
        story, usage = self._told.story, self._usages[position]
        is_whole = not story.skipped or usage.kind == "sum" or story.has_read(story.around(usage.offset))
        offset = entries[0].offset if entries else self._offsets[position]
        return Passage(entries, self._told, offset, self._held[position], prompt, is_whole)

    def _with_skips(self, passages: list[Passage]) -> list[Passage]:
        """Where no unread response shows that the log was skipped, an empty passage does."""
        offsets = [passage.offset for passage in passages if passage.offset < MAX_TOTAL_BYTES] or [0]
        first, last = offsets[0], offsets[-1]
        starts = (max(start, first) for start, end in self._told.story.skipped if end > first and start < last)
        skips = (Passage([], self._told, start, is_whole=False) for start in starts)
        return list(heapq.merge(passages, skips, key=attrgetter("offset")))
