"""Checks that the logs did not change while they were scanned, by listing them again."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256

import msgspec

from runcost_action.files.listing import LogFile, Source, check_unchanged, list_files
from runcost_action.load.interpreter import command_calling, usable_cores

FILES_FOR_A_PROCESS = 10_000  # With fewer, this process would end up waiting for the other one.


@contextmanager
def checking_unchanged(sources: list[Source], before: list[LogFile]) -> Iterator[None]:
    """Another process lists many files while the block runs, which saves 0.2 s for 33,000.

    It can only confirm that all is as it was. If it fails, or finds anything else, the check is made here.
    """
    with ExitStack() as stack:
        child = None
        if len(before) >= FILES_FOR_A_PROCESS and usable_cores() > 1 and sys.executable:
            from subprocess import DEVNULL, PIPE, Popen

            command = command_calling(__name__, "print_digest", *(source.path for source in sources))
            with suppress(OSError):
                child = stack.enter_context(Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL))
                stack.callback(child.kill)
        expected = _digest(before) if child else None  # Before the block, so that it adds nothing to the peak memory.
        yield
        if not child or child.communicate()[0] != expected:
            check_unchanged(sources, before)


def print_digest(*paths: str) -> None:
    sys.stdout.buffer.write(_digest(list_files([Source(path) for path in paths])))


def _digest(files: list[LogFile]) -> bytes:
    digest = sha256()
    for start in range(0, len(files), 100):
        digest.update(msgspec.msgpack.encode(files[start : start + 100]))
    return digest.digest()
