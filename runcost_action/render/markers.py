"""The HTML comments around our two regions of a description."""

from typing import NamedTuple


class Markers(NamedTuple):
    start: str
    end: str


BLOCK = Markers("<!-- patchmill-run-cost:start -->", "<!-- patchmill-run-cost:end -->")
HISTORY = Markers("<!-- patchmill-run-cost-history:start -->", "<!-- patchmill-run-cost-history:end -->")
