"""Log records as lines. A message may quote a file name or a server, so it is made inert and cleared of tokens."""

import logging
from collections.abc import Mapping
from typing import TextIO

from runcost_action.render.figures import printable
from runcost_action.render.flags import with_flags

_SHORTEST_SECRET = 8
_LONGEST_MESSAGE = 2000


class TerminalFormatter(logging.Formatter):
    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__()
        tokens = (value.strip() for name, value in environ.items() if name.endswith("_TOKEN"))
        self._secrets = sorted((token for token in tokens if len(token) >= _SHORTEST_SECRET), key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        text = printable(text if record.exc_info else text[:_LONGEST_MESSAGE])
        # The CLI runs in jobs too, where GitHub takes "##[" anywhere, or a leading "::", for a command.
        text = text.replace("##[", "## [")
        return self.label(record.levelno, f"> {text}" if text.startswith("::") else text)

    def label(self, level: int, text: str) -> str:
        return {logging.ERROR: "error: ", logging.WARNING: "warning: "}.get(level, "") + with_flags(text)


class WorkflowFormatter(TerminalFormatter):
    def label(self, level: int, text: str) -> str:
        if level == logging.INFO:
            return text
        command = "debug" if level == logging.DEBUG else "warning title=run-cost"
        return f"::{command}::{text.replace('%', '%25')}"


def speak(stream: TextIO, formatter: logging.Formatter, *, debug: bool, quiet: bool = False) -> None:
    """Only our own logger is heard: the HTTP libraries would print signed download links."""
    handler = logging.StreamHandler(stream)
    handler.setFormatter(formatter)
    logger = logging.getLogger("runcost_action")
    logger.handlers, logger.propagate = [handler], False
    usual_level = logging.WARNING if quiet else logging.INFO
    logger.setLevel(logging.DEBUG if debug else usual_level)
