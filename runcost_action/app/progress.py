"""A progress bar for a terminal. It appears only once there has been a wait, and leaves nothing behind."""

import time
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 0.7


class ProgressBar:
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._due = stream, time.monotonic() + PATIENCE_SECONDS
        self._shown: Progress | None = None

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def update(self, done: int, total: int | None) -> None:
        """`done` and `total` are bytes."""
        if done == total:
            self.close()
        else:
            amount = f"{done / 1e6:,.1f}/{total / 1e6:,.1f} MB" if total else f"{done / 1e6:,.1f} MB"
            self._show("Reading logs", amount, done, total)

    def count_pull_requests(self, done: int) -> None:
        self._show("Reading pull requests", f"{done:,}", done, None)

    def _show(self, work: str, amount: str, done: int, total: int | None) -> None:
        if self._shown is None and time.monotonic() >= self._due and self._stream.isatty():
            self._shown = self._start()
        if self._shown:
            self._shown.update(self._shown.task_ids[0], description=work, amount=amount, completed=done, total=total)

    def close(self) -> None:
        if self._shown:
            self._shown.stop()
        self._shown = None

    def _start(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeRemainingColumn

        columns = "{task.description}", BarColumn(), "{task.fields[amount]}", TimeRemainingColumn()
        shown = Progress(*columns, console=Console(file=self._stream), transient=True, redirect_stdout=False)
        shown.add_task("", total=None, amount="")
        shown.start()
        return shown
