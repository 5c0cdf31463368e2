"""Runs a function of this package in another process: a fresh interpreter, or a fork of this one."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

# msgspec imports typing_extensions if it can. Without that, and without the collector, it starts a fifth sooner.
_START = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[{count} + 1:]; sys.modules['typing_extensions'] = None; "
    "from {module} import {function}; {function}(*sys.argv[1:{count} + 1])"
)


def command_calling(module: str, function: str, *arguments: str) -> list[str]:
    start = _START.format(module=module, function=function, count=len(arguments))
    return [sys.executable, "-I", "-S", "-c", start, *arguments, *map(os.path.abspath, sys.path)]


def may_fork() -> bool:
    """Only with no other thread, which might hold a lock. Linux lists them all, also those of native libraries."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


class Fork:
    """A copy of this process, used like a `Popen`. It is at work 50 ms sooner than a fresh interpreter."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._pid: int | None = os.fork()
        if self._pid == 0:
            try:
                gc.disable()
                for number in signal.valid_signals():  # Else Ctrl-C would run the caller's handler in each fork too.
                    if callable(signal.getsignal(number)):
                        signal.signal(number, signal.SIG_DFL)
                function()
            finally:
                os._exit(0)  # The buffers, temporary files and exit handlers are the parent's.

    def kill(self) -> None:
        if self._pid:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> None:
        if self._pid:
            with suppress(ChildProcessError):  # Where SIGCHLD is ignored, the system reaps it.
                os.waitpid(self._pid, 0)
            self._pid = None  # Only now, so that it can be killed after an interrupted wait.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
