"""The `run-cost` command. Results go to stdout, and messages to stderr."""

import gc
import io
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from runcost_action.app.arguments import build_parser
from runcost_action.app.log import TerminalFormatter, speak
from runcost_action.app.progress import ProgressBar
from runcost_action.app.result import Result, short_lived
from runcost_action.app.settings import DEFAULTS, FAIL_ON, Settings, one_of, parse_settings
from runcost_action.count.accounts import Accounts
from runcost_action.count.api import count, read_sources
from runcost_action.count.saved import dump_report
from runcost_action.errors import SettingError
from runcost_action.files.listing import Source
from runcost_action.load.reading import Reading
from runcost_action.publish.options import verdict_on
from runcost_action.render.block import title_of
from runcost_action.report import Report
from runcost_action.runs.choosing import Selection

logger = logging.getLogger(__name__)

_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main() -> int:
    try:
        with short_lived() as result:
            status = run(sys.argv[1:], result)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return _PIPE_CLOSED
    return status


def run(argv: Sequence[str], result: Result) -> int:
    arguments = build_parser().parse_args(argv)
    debug = os.environ.get("RUNNER_DEBUG") == "1"
    speak(sys.stderr, TerminalFormatter(os.environ), debug=debug, quiet=arguments.command == "report")
    fail_on = "any"
    with result.recording_failure(), ProgressBar(sys.stderr) as bar:
        flags = {name: getattr(arguments, name.replace("-", "_"), None) or "" for name in DEFAULTS}
        fail_on = one_of("fail-on", flags["fail-on"] or fail_on, FAIL_ON)
        command = {"report": _report, "publish": _publish, "view": _view}[arguments.command]
        command(arguments, parse_settings(flags, arguments.paths), bar, result)
    return result.conclude(fail_on)


def _report(arguments: Namespace, settings: Settings, bar: ProgressBar, result: Result) -> None:
    reading = read_sources([Source(path) for path in settings.paths], _selection(settings), bar.update)
    accounts = _count(settings, reading)
    report, verdict = accounts.report, verdict_on(settings, accounts.report)
    result.verdict = verdict
    title = title_of(report, settings.title)
    if arguments.output:
        _refuse_to_overwrite(arguments.output, reading)
    if arguments.format == "json":
        content = dump_report(report)
    elif arguments.format == "markdown":
        from runcost_action.publish.revision import Revision

        content = f"{Revision(report, settings).apply('')}\n".encode()
    elif arguments.format == "csv":
        from runcost_action.render.spreadsheet import render_csv

        content = render_csv(report, steps=arguments.steps)
        for notice in report.notices:  # CSV has no place for them.
            logger.warning("%s", notice.message)
    elif arguments.format == "html":
        from runcost_action.page.document import render_page

        content = render_page(accounts, reading, title).encode()
    else:
        from runcost_action.render.terminal import render_tables

        stream = io.StringIO() if arguments.output else sys.stdout
        text = render_tables(report, title, verdict, stream, steps=arguments.steps)
        content = text.encode(stream.encoding or "utf-8", "replace")
    _write(content, arguments.output)


def _publish(arguments: Namespace, settings: Settings, bar: ProgressBar, result: Result) -> None:
    from runcost_action.forge.config import forge_config
    from runcost_action.publish.pipeline import publish

    terminal = _Terminal(bar, arguments.output)
    revision = publish(settings, partial(forge_config, os.environ, "", settings.pr), terminal, result)
    shown = revision.apply("") if revision and result.status == "dry-run" else result.status
    _write(f"{shown}\n".encode(), None)


def _view(arguments: Namespace, settings: Settings, bar: ProgressBar, result: Result) -> None:
    from runcost_action.page.server import serve

    gc.enable()
    serve(
        [Source(path) for path in settings.paths],
        _selection(settings),
        partial(_count, settings),
        settings.title,
        arguments.port,
    )


def _selection(settings: Settings) -> Selection:
    return Selection(agent_run=settings.agent_run, whole_pull_request=settings.whole_pull_request)


def _count(settings: Settings, reading: Reading) -> Accounts:
    return count(reading, allow_partial=settings.allow_partial, estimate_missing_cost=settings.estimate_missing_cost)


class _Terminal:
    def __init__(self, bar: ProgressBar, output: str | None) -> None:
        self._bar, self._output = bar, output

    def progress(self, done: int, total: int | None) -> None:
        self._bar.update(done, total)

    def save(self, report: Report, reading: Reading) -> None:
        if self._output:
            _refuse_to_overwrite(self._output, reading)
            _write(dump_report(report), self._output)

    def present(self, accounts: Accounts, reading: Reading) -> None:
        """The command prints its result at the end."""


def _refuse_to_overwrite(output: str, reading: Reading) -> None:
    """A saved report may be replaced, but no other input."""
    if os.path.exists(output):
        saved = {file.path for file, _ in reading.saved_reports if file.member is None}
        size = os.path.getsize(output)
        inputs = {file.path for file in reading.logs if file.size == size} | {source.path for source in reading.sources}
        folders = tuple(os.path.join(os.path.realpath(source.path), "") for source in reading.sources)
        if output.endswith(".jsonl") and os.path.realpath(output).startswith(folders):
            inputs.add(output)  # The logs of a run that was left out are not read.
        if any(os.path.exists(path) and os.path.samefile(output, path) for path in inputs - saved):
            raise SettingError(f"--output {output} is one of the inputs.", "Name another file.")


def _write(content: bytes, output: str | None) -> None:
    if output:
        with open(output, "wb") as stream:
            stream.write(content)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
