"""Spreads a large scan over the machine's cores.

Workers are fresh interpreters, not forks or `multiprocessing` children: that is safe in a threaded caller, never
imports the caller's `__main__`, and is the same on every system. This process and the workers draw batch numbers from
one pipe. A batch that a worker did not deliver is scanned here, so its errors are raised here too.
"""

import gc
import os
import sys
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from runcost_action.agents import registry
from runcost_action.scanning import Piece, Scanned, cut, join, scan
from runcost_action.sources.files import LogFile

Progress = Callable[[int, int | None], None]

WORK_PER_PROCESS = 48 * 2**20  # Less than this does not repay starting an interpreter.
MAX_PROCESSES = 8
_MAX_BATCHES = 128  # A batch number is one byte, so that drawing it is atomic.
_FIRST_TICKET = 128  # Above the control characters, which a Windows pipe may translate.
_WORK_PER_FILE = 2**16
_WORK_PER_ZIPPED_BYTE = 3
_START = "import sys; sys.path[:] = sys.argv[2:]; from runcost_action.workers import work; work(sys.argv[1])"


class _Delivered(Scanned, frozen=True):
    facts: msgspec.Raw = msgspec.Raw()


def scan_files(
    files: list[LogFile], progress: Progress, pieces_of: Callable[[LogFile], Iterable[Piece]] = cut
) -> list[Scanned]:
    """One result for each file."""
    pieces = [list(pieces_of(file)) for file in files]
    results = iter(_scan_pieces([piece for of_file in pieces for piece in of_file], progress))
    return [join(list(islice(results, len(of_file)))) for of_file in pieces]


def _scan_pieces(pieces: list[Piece], progress: Progress) -> list[Scanned]:
    total = sum(map(_work, pieces))
    batches = _batches(pieces, total)
    processes = min(usable_cores(), MAX_PROCESSES, len(batches), total // WORK_PER_PROCESS)
    done: dict[int, list[Scanned]] = {}
    sizes = [sum(piece.size for piece in batch) for batch in batches]

    def finish(number: int, results: list[Scanned]) -> None:
        done[number] = results
        progress(sum(sizes[number] for number in done), sum(sizes))

    if processes > 1 and sys.executable:
        _share(batches, processes - 1, finish)
    for number, batch in enumerate(batches):
        if number not in done:
            finish(number, list(map(scan, batch)))
    return [result for number in range(len(batches)) for result in done[number]]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def work(folder: str) -> None:
    """A worker's whole life."""
    gc.disable()
    with open(os.path.join(folder, "batches"), "rb") as stream:
        batches = msgspec.msgpack.decode(stream.read(), type=list[msgspec.Raw])
    while (number := _draw(sys.stdin.fileno())) is not None:
        results = list(map(scan, msgspec.msgpack.decode(batches[number], type=list[Piece])))
        with open(unfinished := os.path.join(folder, str(os.getpid())), "wb") as stream:
            stream.write(msgspec.msgpack.encode(results))
        os.replace(unfinished, os.path.join(folder, "done", str(number)))
    os._exit(0)


def _share(batches: list[list[Piece]], workers: int, finish: Callable[[int, list[Scanned]], None]) -> None:
    import subprocess
    import tempfile
    from contextlib import ExitStack, suppress

    def receive() -> None:
        for entry in list(os.scandir(os.path.join(folder, "done"))):
            with open(entry, "rb") as stream:
                results = _decoder(list[_Delivered])(stream.read())
            os.remove(entry)
            finish(int(entry.name), list(map(_with_facts, results)))

    with suppress(OSError), ExitStack() as stack:  # With no scratch folder or no processes, this one does it all.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="run-cost-"))
        os.mkdir(os.path.join(folder, "done"))
        with open(os.path.join(folder, "batches"), "wb") as stream:
            stream.write(msgspec.msgpack.encode(batches))
        tickets, ticket_writer = os.pipe()
        stack.callback(os.close, tickets)
        os.write(ticket_writer, bytes(_FIRST_TICKET + number for number in range(len(batches))))
        os.close(ticket_writer)
        command = [sys.executable, "-I", "-S", "-c", _START, folder, *map(os.path.abspath, sys.path)]
        children = []
        for _ in range(workers):
            children.append(stack.enter_context(subprocess.Popen(command, stdin=tickets, stderr=subprocess.DEVNULL)))
            stack.callback(children[-1].kill)
        while (number := _draw(tickets)) is not None:
            finish(number, list(map(scan, batches[number])))
            receive()
        for child in children:
            child.wait()
        receive()


def _draw(tickets: int) -> int | None:
    ticket = os.read(tickets, 1)
    return ticket[0] - _FIRST_TICKET if ticket else None


def _with_facts(result: _Delivered) -> Scanned:
    facts = _decoder(list[registry.agent(result.module).fact])(result.facts) if result.module else ()  # type: ignore[misc]
    return replace(result, facts=facts)


@cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    return msgspec.msgpack.Decoder(kind).decode


def _work(piece: Piece) -> int:
    return _WORK_PER_FILE + piece.size * (1 if piece.file.member is None else _WORK_PER_ZIPPED_BYTE)


def _batches(pieces: list[Piece], total: int) -> list[list[Piece]]:
    batches: list[list[Piece]] = []
    room = 0
    for piece in pieces:
        if room <= 0:
            batches.append([])
            room = total // _MAX_BATCHES + 1
        batches[-1].append(piece)
        room -= _work(piece)
    return batches
