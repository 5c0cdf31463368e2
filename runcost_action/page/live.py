"""The page for the logs as they are now."""

import hashlib
import threading
from collections.abc import Callable
from typing import NamedTuple

from runcost_action.count.accounts import Accounts
from runcost_action.errors import RunCostError
from runcost_action.files.listing import LogFile, Source, list_files
from runcost_action.load.follow import Follower
from runcost_action.load.reading import Reading, read
from runcost_action.page.document import render_live, render_problem
from runcost_action.page.narration import Narration
from runcost_action.runs.choosing import Selection


class Snapshot(NamedTuple):
    html: bytes
    etag: str


class LivePage:
    def __init__(
        self, sources: list[Source], selection: Selection, count: Callable[[Reading], Accounts], title: str
    ) -> None:
        self._sources, self._selection, self._count, self._title = sources, selection, count, title
        self._follower = Follower()
        self._narration = Narration(self._follower.extent_of)
        self._lock = threading.Lock()
        self._latest: tuple[list[LogFile], Snapshot] | None = None

    def snapshot(self) -> Snapshot:
        """Costs only a listing when no file has changed."""
        with self._lock:
            try:
                files = list_files(self._sources)
                watched = files + self._journals_beside(files)
                if not self._latest or self._latest[0] != watched:
                    self._follower.expect(watched)
                    self._latest = watched, _snapshot(self._render(files))
            except RunCostError as problem:  # Not kept: a file can become readable without changing.
                self._latest = None
                return _snapshot(render_problem(problem, self._title))
            return self._latest[1]

    def _journals_beside(self, files: list[LogFile]) -> list[LogFile]:
        """A database that is named by itself grows in a file that no listing has."""
        named = (file for file in files if file.member is None and file.path == self._sources[file.source].path)
        return [journal for file in named if (journal := file.sibling("-wal"))]

    def _render(self, files: list[LogFile]) -> str:
        reading = read(self._sources, files, self._selection, self._follower.scan_files)
        try:
            accounts = self._count(reading)
        except RunCostError as problem:
            return render_problem(problem, self._title)
        return render_live(accounts, reading, self._title, self._narration)


def _snapshot(page: str) -> Snapshot:
    html = page.encode()
    return Snapshot(html, f'"{hashlib.sha256(html).hexdigest()}"')
