"""Spreads a large scan over the machine's cores.

Workers are forks where that is safe, and otherwise fresh interpreters. Unlike `multiprocessing` children, they never
import the caller's `__main__`. This process and the workers draw batch numbers from one pipe. A batch that a worker did
not deliver is scanned here, so its errors are raised here too.
"""

import os
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from runcost_action.files.listing import LogFile
from runcost_action.load import readers
from runcost_action.load.interpreter import Fork, command_calling, may_fork, usable_cores
from runcost_action.load.scan import Piece, Scanned, cut, join, scan

if TYPE_CHECKING:
    from subprocess import Popen

Progress = Callable[[int, int | None], None]

WORK_PER_PROCESS = 48 * 2**20  # Less than this does not repay starting an interpreter.
MAX_PROCESSES = 8
_MAX_BATCHES = 128  # A batch number is one byte, so that drawing it is atomic.
_FIRST_TICKET = 128  # Above the control characters, which a Windows pipe may translate.
_WORK_PER_FILE = 2**14  # Opening a file takes as long as scanning this many bytes.


class _Delivered(Scanned, frozen=True):
    facts: msgspec.Raw = msgspec.Raw()


def scan_files(
    files: list[LogFile], progress: Progress, pieces_of: Callable[[LogFile], Iterable[Piece]] = cut
) -> list[Scanned]:
    """One result for each file."""
    pieces = [piece for file in files for piece in pieces_of(file)]
    results = _scan_pieces(pieces, progress)
    if len(pieces) == len(files):
        return results
    firsts = [index for index, piece in enumerate(pieces) if piece.start == 0]
    return [join(results[first:end]) for first, end in pairwise([*firsts, len(pieces)])]


def _scan_pieces(pieces: list[Piece], progress: Progress) -> list[Scanned]:
    bytes_before = [0, *accumulate(piece.size for piece in pieces)]
    work_before = [size + _WORK_PER_FILE * number for number, size in enumerate(bytes_before)]
    step = work_before[-1] // _MAX_BATCHES + 1
    edges = sorted({bisect_left(work_before, step * number, hi=len(pieces)) for number in range(_MAX_BATCHES + 1)})
    batches = [pieces[first:end] for first, end in pairwise(edges)]
    sizes = [bytes_before[end] - bytes_before[first] for first, end in pairwise(edges)]
    processes = min(usable_cores(), MAX_PROCESSES, len(batches), work_before[-1] // WORK_PER_PROCESS)
    done: dict[int, list[Scanned]] = {}

    def finish(number: int, results: list[Scanned]) -> None:
        done[number] = results
        progress(sum(sizes[number] for number in done), sum(sizes))

    if processes > 1 and sys.executable:
        # A large file that came last would leave the other cores idle. With 80 of 500 MB in one, this saves 10%.
        largest_first = sorted(range(len(batches)), key=sizes.__getitem__, reverse=True)
        _share(batches, largest_first, processes - 1, finish)
    for number, batch in enumerate(batches):
        if number not in done:
            finish(number, list(map(scan, batch)))
    return [result for number in range(len(batches)) for result in done[number]]


def work(folder: str) -> None:
    """The whole life of a fresh interpreter."""
    with open(os.path.join(folder, "batches"), "rb") as stream:
        packed = msgspec.msgpack.decode(stream.read(), type=list[msgspec.Raw])
    _deliver(folder, sys.stdin.fileno(), lambda number: msgspec.msgpack.decode(packed[number], type=list[Piece]))
    os._exit(0)


def _deliver(folder: str, tickets: int, batch_numbered: Callable[[int], list[Piece]]) -> None:
    import tempfile

    tempfile.tempdir = folder  # A worker that is killed cannot remove its copy of a database.
    while (number := _draw(tickets)) is not None:
        results = list(map(scan, batch_numbered(number)))
        with open(unfinished := os.path.join(folder, str(os.getpid())), "wb") as stream:
            stream.write(msgspec.msgpack.encode(results))
        os.replace(unfinished, os.path.join(folder, "done", str(number)))


def _share(
    batches: list[list[Piece]], order: list[int], workers: int, finish: Callable[[int, list[Scanned]], None]
) -> None:
    import tempfile

    def receive() -> None:
        for entry in list(os.scandir(os.path.join(folder, "done"))):
            with open(entry, "rb") as stream:
                results = msgspec.msgpack.decode(stream.read(), type=list[_Delivered])
            os.remove(entry)
            finish(int(entry.name), list(map(_with_facts, results)))

    with suppress(OSError), ExitStack() as stack:  # With no scratch folder or no processes, this one does it all.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="run-cost-"))
        os.mkdir(os.path.join(folder, "done"))
        tickets, ticket_writer = os.pipe()
        stack.callback(os.close, tickets)
        with open(ticket_writer, "wb") as writer:
            writer.write(bytes(_FIRST_TICKET + number for number in order))
        start = _worker_starter(folder, tickets, batches)
        children = []
        for _ in range(workers):
            children.append(child := start())
            stack.callback(child.wait)
            stack.callback(child.kill)
        while (number := _draw(tickets)) is not None:
            finish(number, list(map(scan, batches[number])))
            receive()
        for child in children:
            child.wait()
        receive()


def _worker_starter(folder: str, tickets: int, batches: list[list[Piece]]) -> Callable[[], "Fork | Popen[Any]"]:
    if may_fork():
        return partial(Fork, partial(_deliver, folder, tickets, batches.__getitem__))
    from subprocess import DEVNULL, Popen

    with open(os.path.join(folder, "batches"), "wb") as stream:
        stream.write(msgspec.msgpack.encode(batches))
    return partial(Popen, command_calling(__name__, "work", folder), stdin=tickets, stderr=DEVNULL)


def _draw(tickets: int) -> int | None:
    ticket = os.read(tickets, 1)
    return ticket[0] - _FIRST_TICKET if ticket else None


def _with_facts(result: _Delivered) -> Scanned:
    return replace(result, facts=_fact_decoder(result.module)(result.facts) if result.module else ())


@cache
def _fact_decoder(module: str) -> Callable[[msgspec.Raw], Any]:
    return msgspec.msgpack.Decoder(list[readers.reader(module).fact]).decode  # type: ignore[misc]
