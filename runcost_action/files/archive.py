"""Zip archives, read in place: a member's name is only ever a label, never a path to write to."""

import io
import os
import stat
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from runcost_action import limits
from runcost_action.files.listing import BUFFER_BYTES, LogFile, member_label

try:
    from isal import isal_zlib as deflate
except ImportError:  # ISA-L is not built for every machine.
    import zlib as deflate  # type: ignore[no-redef]

# What zipfile raises for a corrupt, encrypted or unsupported archive.
_FAULTS: tuple[Any, ...] = (zipfile.BadZipFile, deflate.error, EOFError, RuntimeError, ValueError)


def list_members(zip_file: LogFile) -> Iterator[LogFile]:
    for index, member in enumerate(_archive(zip_file.path).infolist()):
        if not member.filename.endswith(("/", "\\")):
            yield LogFile(
                source=zip_file.source,
                name=member_label(member.filename),
                base=zip_file.location,
                size=member.file_size,
                modified=int("{}{:02}{:02}{:02}{:02}{:02}".format(*member.date_time)),
                member=index,
                zipped=True,
                link=stat.S_ISLNK(member.external_attr >> 16),
            )


def open_member(file: LogFile) -> io.BufferedReader:
    archive = _archive(file.path)
    return io.BufferedReader(_Member(archive, archive.infolist()[file.member or 0]), BUFFER_BYTES)


def sibling_member(file: LogFile, suffix: str) -> LogFile | None:
    wanted = member_label(_archive(file.path).infolist()[file.member or 0].filename) + suffix
    return next((member for member in list_members(file) if member.name == wanted), None)


def close_archives() -> None:
    _open_archive.cache_clear()


if hasattr(os, "register_at_fork"):  # A fork would share each zip's file position with its parent.
    os.register_at_fork(after_in_child=close_archives)


class _Member(io.RawIOBase):
    """A member as a raw stream that inflates with ISA-L and reports every fault as an OSError."""

    def __init__(self, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
        # With any other method, zipfile does not limit how much one read unpacks.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise OSError("the zip uses a compression method other than Deflate")
        try:
            stream: Any = archive.open(info)
        except _FAULTS as error:
            raise _corrupt(error) from error
        if info.compress_type == zipfile.ZIP_DEFLATED:
            stream._decompressor = deflate.decompressobj(-15)  # zipfile has no public hook for this.
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read1(len(buffer))
        except _FAULTS as error:
            raise _corrupt(error) from error
        buffer[: len(data)] = data
        return len(data)


def _archive(path: str) -> zipfile.ZipFile:
    status = os.stat(path)
    return _open_archive(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _open_archive(path: str, _size: int, _modified: int) -> zipfile.ZipFile:
    try:
        # Count first: loading the directory of millions of members would take gigabytes. Half may be folders.
        with open(path, "rb") as stream:
            if end := zipfile._EndRecData(stream):  # type: ignore[attr-defined]
                limits.check_size(files=end[zipfile._ECD_ENTRIES_TOTAL] // 2)  # type: ignore[attr-defined]
        return zipfile.ZipFile(path)
    except _FAULTS as error:
        raise _corrupt(error) from error


def _corrupt(error: Exception) -> OSError:
    return OSError(f"the zip is cut short, corrupt or encrypted ({str(error) or type(error).__name__})")
