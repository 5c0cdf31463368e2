"""The files of a folder, a zip or a single file, listed and opened without unpacking anything."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, FileIO
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from runcost_action import limits
from runcost_action.errors import InputError

BUFFER_BYTES = 2**16
_LARGEST_BUFFER = 2**17  # A larger one would be mapped, and paged in, anew for each file.
SQLITE = b"SQLite format 3\0"


class Source(Struct, frozen=True):
    """One artifact or path."""

    path: str
    artifact: str | None = None


class LogFile(Struct, frozen=True, array_like=True, cache_hash=True, gc=False):
    source: int  # An index into the list of sources.
    name: str  # Relative to the source, with forward slashes.
    root: str  # On disk: a folder, with its last slash; or else this file itself, or the zip that holds it.
    size: int
    modified: int  # Only good for comparing.
    member: int | None = None  # Its index in the zip.
    link: bool = False  # A symbolic link, which is never opened.

    @property
    def path(self) -> str:
        return self.root + self.name if self.root[-1] == os.sep else self.root

    def open(self) -> BufferedReader:
        if self.member is None:
            return BufferedReader(FileIO(self.path), min(max(self.size + 1, 4096), _LARGEST_BUFFER))
        from runcost_action.files.archive import open_member

        return open_member(self.path, self.member)

    def sibling(self, suffix: str) -> "LogFile | None":
        """The file beside this one whose name adds `suffix`, such as a database's `-wal`."""
        if self.member is not None:
            members = _list_source(self.source, self.path)
            return next((file for file in members if file.name == self.name + suffix), None)
        path = self.path + suffix
        if os.path.islink(path) or not os.path.isfile(path):
            return None
        status = os.stat(path)
        return LogFile(self.source, self.name + suffix, path, status.st_size, status.st_mtime_ns)

    def line_at(self, offset: int) -> int | None:
        """None for a database, whose offsets are not places in the file."""
        line = 1
        with self.open() as stream:
            if stream.peek().startswith(SQLITE):
                return None
            while offset > 0 and (block := stream.read(min(offset, BUFFER_BYTES))):
                line += block.count(b"\n")
                offset -= len(block)
        return line


def list_files(sources: list[Source]) -> list[LogFile]:
    """Every file of every source, in an order that does not depend on the file system."""
    files = list(islice(_list_sources(sources), limits.MAX_FILES + 1))
    limits.check_size(files=len(files), total_bytes=sum(map(attrgetter("size"), files)))
    files.sort(key=attrgetter("name"))
    files.sort(key=attrgetter("source"))
    return files


def check_unchanged(sources: list[Source], before: list[LogFile]) -> None:
    unseen = set(before)
    for file in _list_sources(sources):
        if file not in unseen:
            unseen = {file}
            break
        unseen.remove(file)
    if unseen:
        raise InputError(
            f"The logs changed while they were being read ({min(file.name for file in unseen)}).",
            "Run run-cost after the agent and its subagents have exited.",
        )


@contextmanager
def closing_archives() -> Iterator[None]:
    """Zips stay open from one member to the next, and Windows cannot delete an open file."""
    try:
        yield
    finally:
        if archive := sys.modules.get("runcost_action.files.archive"):  # It is slow to import, and often unused.
            archive.close_archives()


def cannot_read(name: str, error: Exception) -> InputError:
    reason = getattr(error, "strerror", None) or error
    return InputError(f"Cannot read {name}: {reason}.", "Check the path, or upload the logs again.")


def _list_sources(sources: list[Source]) -> Iterator[LogFile]:
    for index, source in enumerate(sources):
        try:
            yield from _list_source(index, source.path)
        except OSError as error:
            raise cannot_read(error.filename or source.path, error) from error


def _list_source(index: int, path: str) -> Iterator[LogFile]:
    if os.path.isdir(path):
        return _list_folder(index, path.rstrip("/" + os.sep) + os.sep)
    status = os.stat(path)
    if not os.path.isfile(path):
        raise InputError(f"{path} is not a folder or a regular file.", "Save the log to a file and pass that.")
    with open(path, "rb") as stream:
        is_zip = stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    if is_zip:
        from runcost_action.files.archive import list_members

        return list_members(index, path)
    return iter([LogFile(index, os.path.basename(path), path, status.st_size, status.st_mtime_ns)])


def _list_folder(index: int, root: str) -> Iterator[LogFile]:
    pending = [(root, "")]
    while pending:
        folder, prefix = pending.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    status = os.lstat(entry.path)  # On Windows, the entry's own is stale while a writer has the file.
                    yield LogFile(index, prefix + entry.name, root, status.st_size, status.st_mtime_ns)
                elif entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, f"{prefix}{entry.name}/"))
                elif entry.is_symlink():
                    yield LogFile(index, prefix + entry.name, root, 0, 0, link=True)
