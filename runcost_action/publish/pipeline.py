"""Collect, total, save, publish, judge. The action and `run-cost publish` both run this."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from runcost_action.app.result import Result
from runcost_action.app.settings import Settings
from runcost_action.count.accounts import Accounts
from runcost_action.count.api import read_sources
from runcost_action.errors import InputError
from runcost_action.files.listing import Source, closing_archives
from runcost_action.forge.artifacts import download_artifacts
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.runs import SourceRun, resolve_run, run_url
from runcost_action.load.reading import Reading
from runcost_action.publish.editing import edit_description
from runcost_action.publish.revision import Revision
from runcost_action.publish.target import NoPullRequestError, Target, reason_to_skip
from runcost_action.report import Checkpoints, Report

logger = logging.getLogger(__name__)

_ENDINGS = {"updated": "description updated.", "unchanged": "already up to date.", "dry-run": "dry run, not written."}


class Host(Protocol):
    """What differs between the action and the CLI."""

    def progress(self, done: int, total: int | None) -> None: ...

    def save(self, report: Report, reading: Reading) -> None: ...

    def present(self, accounts: Accounts, reading: Reading, settings: Settings) -> None:
        """Show the report, before the pull request is touched."""


def publish(settings: Settings, configure: Callable[[], ForgeConfig], host: Host, result: Result) -> Revision | None:
    """Trouble with the forge is raised as late as it can be, so that the report is saved whenever the logs are here."""
    target = Target(configure, settings.pr)
    with tempfile.TemporaryDirectory(prefix="run-cost-") as scratch, closing_archives():
        sources, run = _collect(target, settings, Path(scratch), host)
        reading = read_sources(sources, settings.selection(target.expected), host.progress)
        if skip := reason_to_skip(reading.choices, has_pull_request=target.may_be_named):
            with suppress(InputError):  # Such a run may have no usage at all.
                _report(reading, settings, host, result)
            logger.info("%s", skip)
            result.status = "skipped"
            return None
        report = _report(reading, settings, host, result)

    try:
        reference = target.find(reading.choices, report, logs_from_fork=bool(run and run.from_fork))
    except NoPullRequestError as error:
        if not settings.dry_run:
            raise
        logger.info("There is no description to check against. %s", error.cause)
        result.status = "dry-run"
        return Revision(report, settings)

    forge, config = target.connection()
    revision = Revision(report, settings, _link(target, settings, run) if settings.whole_pull_request else None)
    edit = partial(revision.apply, limit=forge.body_limit)
    edited = edit_description(
        forge, config, reference, edit, dry_run=settings.dry_run, recheck=settings.whole_pull_request
    )
    result.total, result.verdict, result.pr_url = revision.total, revision.verdict, edited.url
    result.status = "dry-run" if settings.dry_run else "updated" if edited.changed else "unchanged"
    logger.info("%s: %s", edited.url, _ENDINGS[result.status])
    if not settings.dry_run:
        try:
            host.save(replace(report, checkpoints=Checkpoints(pr_cost_summary_updated=True)), reading)
        except OSError as error:  # The edit stands, and publishing again would find it.
            logger.warning("The report's checkpoint was not saved: %s. Check the disk's free space.", error.strerror)
    return revision


def _collect(target: Target, settings: Settings, folder: Path, host: Host) -> tuple[list[Source], SourceRun | None]:
    if settings.paths:
        return [Source(path) for path in settings.paths], None
    forge, config = target.connection()
    run = resolve_run(forge, config, settings.run_id)
    downloads = download_artifacts(forge, config, settings.artifact, run, folder, host.progress)
    return [Source(str(download.path), download.name) for download in downloads], run


def _report(reading: Reading, settings: Settings, host: Host, result: Result) -> Report:
    accounts = settings.count(reading)
    result.total = settings.total(accounts.report)
    if settings.whole_pull_request:  # The description may list more runs, and has not been read yet.
        result.total = replace(result.total, complete=False)
    result.verdict = settings.judge(accounts.report, result.total)
    result.held = reading, accounts
    host.save(accounts.report, reading)
    host.present(accounts, reading, settings)
    return accounts.report


def _link(target: Target, settings: Settings, run: SourceRun | None) -> str | None:
    """The address of the workflow run that the logs came from."""
    forge, config = target.connection()
    if not (run or settings.run_id or config.default_run_id):
        return None
    return run_url(forge, config, run or resolve_run(forge, config, settings.run_id))
