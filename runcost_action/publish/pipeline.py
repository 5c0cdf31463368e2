"""Collect, total, save, publish, judge. The action and `run-cost publish` both run this."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from runcost_action.count.accounts import Accounts
from runcost_action.count.api import count, read_sources
from runcost_action.errors import InputError
from runcost_action.files.listing import Source, closing_archives
from runcost_action.forge.artifacts import download_artifacts
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.runs import SourceRun, resolve_run, run_url
from runcost_action.load.reading import Reading
from runcost_action.publish.editing import edit_description
from runcost_action.publish.options import Options, measured, verdict_on
from runcost_action.publish.publication import Publication
from runcost_action.publish.revision import Revision
from runcost_action.publish.target import NoPullRequestError, Target, reason_to_skip
from runcost_action.report import Checkpoints, Report
from runcost_action.runs.choosing import Selection

logger = logging.getLogger(__name__)

_ENDINGS = {"updated": "description updated.", "unchanged": "already up to date.", "dry-run": "dry run, not written."}


class Host(Protocol):
    """What differs between the action and the CLI."""

    def progress(self, done: int, total: int | None) -> None: ...

    def save(self, report: Report, reading: Reading) -> None: ...

    def present(self, accounts: Accounts, reading: Reading, options: Any) -> None:
        """Show the report, before the pull request is touched."""


def publish(options: Options, configure: Callable[[], ForgeConfig], host: Host, result: Publication) -> Revision | None:
    """Trouble with the forge is raised as late as it can be, so that the report is saved whenever the logs are here."""
    target = Target(configure, options.pr)
    with tempfile.TemporaryDirectory(prefix="run-cost-") as scratch, closing_archives():
        sources, run = _collect(target, options, Path(scratch), host)
        selection = Selection(
            agent_run=options.agent_run, pull_request=target.expected, whole_pull_request=options.whole_pull_request
        )
        reading = read_sources(sources, selection, host.progress)
        if skip := reason_to_skip(reading.choices, has_pull_request=target.may_be_named):
            with suppress(InputError):  # Such a run may have no usage at all.
                _report(reading, options, host, result)
            logger.info("%s", skip)
            result.status = "skipped"
            return None
        report = _report(reading, options, host, result)

    try:
        reference = target.find(reading.choices, report, logs_from_fork=bool(run and run.from_fork))
    except NoPullRequestError as error:
        if not options.dry_run:
            raise
        logger.info("There is no description to check against. %s", error.cause)
        result.status = "dry-run"
        return Revision(report, options)

    forge, config = target.connection()
    revision = Revision(report, options, _link(target, options, run) if options.whole_pull_request else None)
    edit = partial(revision.apply, limit=forge.body_limit)
    edited = edit_description(
        forge, config, reference, edit, dry_run=options.dry_run, recheck=options.whole_pull_request
    )
    result.total, result.verdict, result.pr_url = revision.total, revision.verdict, edited.url
    result.status = "dry-run" if options.dry_run else "updated" if edited.changed else "unchanged"
    logger.info("%s: %s", edited.url, _ENDINGS[result.status])
    if not options.dry_run:
        try:
            host.save(replace(report, checkpoints=Checkpoints(pr_cost_summary_updated=True)), reading)
        except OSError as error:  # The edit stands, and publishing again would find it.
            logger.warning("The report's checkpoint was not saved: %s. Check the disk's free space.", error.strerror)
    return revision


def _collect(target: Target, options: Options, folder: Path, host: Host) -> tuple[list[Source], SourceRun | None]:
    if options.paths:
        return [Source(path) for path in options.paths], None
    forge, config = target.connection()
    run = resolve_run(forge, config, options.run_id)
    downloads = download_artifacts(forge, config, options.artifact, run, folder, host.progress)
    return [Source(str(download.path), download.name) for download in downloads], run


def _report(reading: Reading, options: Options, host: Host, result: Publication) -> Report:
    accounts = count(reading, allow_partial=options.allow_partial, estimate_missing_cost=options.estimate_missing_cost)
    result.run_total = accounts.report.latest or accounts.report
    result.total = measured(options, accounts.report)
    if options.whole_pull_request:  # The description may list more runs, and has not been read yet.
        result.total = replace(result.total, complete=False)
    result.verdict = verdict_on(options, accounts.report, result.total)
    host.save(accounts.report, reading)
    host.present(accounts, reading, options)
    return accounts.report


def _link(target: Target, options: Options, run: SourceRun | None) -> str | None:
    """The address of the workflow run that the logs came from."""
    forge, config = target.connection()
    if not (run or options.run_id or config.default_run_id):
        return None
    return run_url(forge, config, run or resolve_run(forge, config, options.run_id))
