"""The folders that packed logs are unpacked into, and their removal."""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

_removals: ContextVar[list[Callable[[], object]]] = ContextVar("removals")


class Scratch:
    """A private folder, made when first needed. It goes with this object, or at the end of `closing_archives`."""

    @cached_property
    def folder(self) -> str:
        import shutil
        import tempfile

        folder = tempfile.mkdtemp(prefix="run-cost-")
        _removals.get([]).append(weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True))
        return folder


@contextmanager
def closing_archives() -> Iterator[None]:
    """Logs that were read in this block can be opened again until it ends."""
    token = _removals.set([])
    try:
        yield
    finally:
        # Zips stay open from one member to the next, and Windows cannot delete an open file.
        if archive := sys.modules.get("runcost_action.files.archive"):  # It is slow to import, and often unused.
            archive.close_archives()
        for remove in _removals.get():
            remove()
        _removals.reset(token)
