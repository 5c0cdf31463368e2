"""Logs that come through a pipe. They are copied to a file, because a log is read more than once."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from runcost_action import limits
from runcost_action.errors import SettingError

_BLOCK_BYTES = 2**20


@contextmanager
def pipes_as_files(paths: Sequence[str]) -> Iterator[list[str]]:
    """The same paths, with a scratch file in place of `-` and of each pipe, such as the shell's `<(command)`."""
    with ExitStack() as stack:
        files = []
        for path in dict.fromkeys(paths):
            if path == "-":
                if sys.stdin is None or sys.stdin.isatty():
                    raise SettingError("`-` reads a pipe, and nothing is piped in.", "Pipe a log in, or name its file.")
                files.append(_copy(sys.stdin.buffer, stack))
            elif os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode):
                files.append(_copy(stack.enter_context(open(path, "rb")), stack))
            else:
                files.append(path)
        yield files


def _copy(pipe: BinaryIO, stack: ExitStack) -> str:
    import tempfile

    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(prefix="run-cost-")), "stdin")
    with open(path, "wb") as file:
        while block := pipe.read(_BLOCK_BYTES):
            limits.check_size(total_bytes=file.tell() + len(block))
            file.write(block)
    return path
