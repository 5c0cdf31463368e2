"""Starts a function of this package in a fresh interpreter."""

import os
import sys

# msgspec imports typing_extensions if it can. Without that, and without the collector, it starts a fifth sooner.
_START = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[{count} + 1:]; sys.modules['typing_extensions'] = None; "
    "from {module} import {function}; {function}(*sys.argv[1:{count} + 1])"
)


def command_calling(module: str, function: str, *arguments: str) -> list[str]:
    start = _START.format(module=module, function=function, count=len(arguments))
    return [sys.executable, "-I", "-S", "-c", start, *arguments, *map(os.path.abspath, sys.path)]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
