"""Read and replace our regions of a pull request's description, keeping every other byte."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from runcost_action.errors import DescriptionError
from runcost_action.render.markers import BLOCK, HISTORY, Markers

_LINE_END = re.compile(r"\r\n?|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_MARKER = re.compile("|".join((*BLOCK, *HISTORY)))
# A marker counts only on a line that starts with one. Four spaces before it would make it code, and ">" a quotation.
_MARKER_LINE = re.compile(rf" {{0,3}}(?:{_MARKER.pattern})")
_PATCHMILL_LINE = re.compile(r"\s*<!-- patchmill:.*-->\s*")
# HTML that a blank line does not end. An open comment is no such trouble, because the "-->" of our marker closes it.
_RAW_HTML = re.compile(r"<(pre|script|style|textarea)\b|<\?|<!\[CDATA\[", re.IGNORECASE)
_CLOSERS = {"<?": "?>", "<![CDATA[": "]]>"}


class _Marker(NamedTuple):
    text: str
    line_start: int
    start: int
    end: int


def read_region(body: str, markers: Markers) -> str | None:
    """The region between the live markers, markers included, with LF line ends."""
    span = _span(_live_markers(body), markers)
    return _LINE_END.sub("\n", body[span]) if span else None


def splice(body: str, markers: Markers, region: str) -> str:
    """Put `region`, which includes its markers, in the body. An unchanged region gives `body` itself."""
    region = _LINE_END.sub("\n", region).strip()
    live = _live_markers(body)
    if span := _span(live, markers):
        if _LINE_END.sub("\n", body[span]) == region:
            return body
        spliced = body[: span.start] + region + body[span.stop :]
    elif markers == HISTORY and _span(live, BLOCK):
        above = next(marker.line_start for marker in live if marker.text == BLOCK.start)
        spliced = f"{body[:above]}{region}\n\n{body[above:]}"
    elif history := _span(live, HISTORY):
        spliced = f"{body[: history.stop]}\n\n{region}{body[history.stop :]}"
    else:
        spliced = _append(body, region)
    if read_region(spliced, markers) != region:
        raise DescriptionError(
            "The description's Markdown would hide the run cost.", "Close any code fence or HTML tag left open in it."
        )
    return spliced


def history_first(body: str) -> str:
    """Format 1 put the history after the block. The two trade places, so that every other byte stays."""
    live = _live_markers(body)
    block, history = _span(live, BLOCK), _span(live, HISTORY)
    if not block or not history or history.start < block.start:
        return body
    return body[: block.start] + body[history] + body[block.stop : history.start] + body[block] + body[history.stop :]


def _span(live: list[_Marker], markers: Markers) -> slice | None:
    own = [index for index, marker in enumerate(live) if marker.text in markers]
    found = tuple(live[index].text for index in own)
    if not found:
        return None
    if len(set(found)) < len(found):
        fault = f"repeats the marker {max(markers, key=found.count)}"
    elif len(found) == 1:
        fault = f"has the marker {found[0]} without its mate"
    elif found != markers:
        fault = f"has {markers.end} before {markers.start}"
    elif own[1] != own[0] + 1:
        fault = f"has the marker {live[own[0] + 1].text} inside another pair"
    else:
        return slice(live[own[0]].start, live[own[1]].end)
    raise DescriptionError(
        f"The pull request's description {fault}.",
        "Edit it to leave one start marker followed by one end marker, or neither, and run this again.",
    )


def _live_markers(body: str) -> list[_Marker]:
    """Our markers, leaving out those that the author only quotes, as in a code fence."""
    found = {}
    offset = 0
    for number, line in enumerate(_LINE.findall(body)):
        if _MARKER_LINE.match(line):
            found[number] = [
                _Marker(m[0], offset, *m.span()) for m in _MARKER.finditer(body, offset, offset + len(line))
            ]
        offset += len(line)
    quoted = {number for lines, _ in _verbatim_blocks(body) for number in lines} if found else set()
    return [marker for number, markers in found.items() if number not in quoted for marker in markers]


def _verbatim_blocks(body: str) -> Iterator[tuple[range, str]]:
    """The lines of each code fence and raw HTML block, and the text that closes it."""
    if "```" not in body and "~~~" not in body and not _RAW_HTML.search(body):
        return
    from markdown_it import MarkdownIt

    for token in MarkdownIt("commonmark").disable("inline").parse(body):
        if token.map and token.type == "fence":
            yield range(*token.map), token.markup
        elif token.map and token.type == "html_block" and (tag := _RAW_HTML.match(token.content.lstrip())):
            yield range(*token.map), _CLOSERS.get(tag[0].upper()) or f"</{tag[1]}>"


def _append(body: str, region: str) -> str:
    # Patchmill recognises its pull request only while its marker is the last line.
    text = body.rstrip()
    last_line = max(text.rfind("\n"), text.rfind("\r")) + 1
    if _PATCHMILL_LINE.fullmatch(text, last_line):
        return f"{_ready_for_block(body[:last_line])}{region}\n\n{body[last_line:]}"
    return _ready_for_block(body) + region


def _ready_for_block(text: str) -> str:
    """The text, with whatever it left open closed, and ending in a blank line."""
    if not text:
        return text
    ended = text if text.endswith("\n") else text + "\n"
    next_line = len(_LINE.findall(ended))
    for lines, closer in _verbatim_blocks(ended + BLOCK.start):
        if next_line in lines:
            ended += closer + "\n"
    return ended if ended.endswith(("\n\n", "\n\r\n")) else ended + "\n"
