"""Which pull request a report belongs on, if any."""

from collections.abc import Callable

from runcost_action.errors import ForgeError, RunCostError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.connect import connect
from runcost_action.forge.finding import branch_pull_request, event_pull_request
from runcost_action.forge.protocol import Forge
from runcost_action.forge.reference import Reference, parse_reference
from runcost_action.report import Report
from runcost_action.runs.choosing import Choice
from runcost_action.runs.patchmill import MADE_NO_PULL_REQUEST, MERGED
from runcost_action.urls import named_pull_request


class NoPullRequestError(ForgeError):
    """Nothing says which pull request to update."""


class Target:
    """The forge and the pull request. An error is kept until its answer is needed, so that the report comes first."""

    def __init__(self, configure: Callable[[], ForgeConfig], pr: str) -> None:
        self._pr = pr
        self._connection: tuple[Forge, ForgeConfig] | None = None
        self._given: Reference | None = None
        self._of_event: Reference | None = None
        self._error: RunCostError | None = None
        try:
            config = configure()
            self._given = parse_reference(pr, config) if pr else None
            self._connection = connect(config), config
            self._of_event = None if pr else event_pull_request(*self._connection)
        except RunCostError as error:
            self._error = error

    def connection(self) -> tuple[Forge, ForgeConfig]:
        if self._connection is None:
            assert self._error
            raise self._error
        return self._connection

    @property
    def may_be_named(self) -> bool:
        """By `pr` or by the event."""
        return bool(self._pr or self._of_event or (self._connection and self._error))

    @property
    def expected(self) -> tuple[str, int] | None:
        """The pull request that is known before any log is read."""
        reference = self._given or self._of_event
        return named_pull_request(reference.url) if reference else None

    def find(self, choices: list[Choice], report: Report, *, logs_from_fork: bool) -> Reference:
        """`pr`, else the URL in the logs unless a fork could have written them, else the event's, else by branch."""
        if self._error and not (self._connection or self._pr):
            raise NoPullRequestError(self._error.cause, self._error.remedy)
        forge, config = self.connection()
        from_fork = logs_from_fork or config.event.from_fork
        urls = [choice.run.pr_url for choice in choices if choice.run.pr_url]
        if report.pull_request and not urls:
            urls.append(report.pull_request)
        branch = next((choice.run.branch for choice in choices if choice.run.branch), None)
        reference = self._given
        if not reference and urls and not from_fork:
            reference = parse_reference(urls[0], config)
        if not reference and self._error:
            raise self._error
        reference = reference or self._of_event
        reference = reference or branch_pull_request(forge, config, None if from_fork else branch)
        if not reference:
            raise NoPullRequestError(
                "No pull request is named by the logs or the event, and none is open for this branch.",
                "Set `pr` to its URL or number.",
            )
        picked = {choice.run.pr_url for choice in choices if choice.by_name}
        for url in urls:
            if url not in picked and named_pull_request(url) not in (None, named_pull_request(reference.url)):
                raise ForgeError(
                    f"The agent's run belongs to {url}, so it was not published on {reference.url}.",
                    "Check `pr` and `run-id`, or give the logs and name the run with `agent-run` to publish it there.",
                )
        return reference


def reason_to_skip(choices: list[Choice], *, has_pull_request: bool) -> str | None:
    """Why there is nothing to publish on, when Patchmill's own result says so."""
    statuses = {choice.run.status for choice in choices}
    if statuses == {MERGED} and not (has_pull_request and all(choice.by_name for choice in choices)):
        return "Patchmill merged this run directly, so it has no pull request."
    if statuses and statuses <= MADE_NO_PULL_REQUEST | {MERGED} and not has_pull_request:
        return f"Patchmill's run made no pull request: its status is {min(map(str, statuses))}."
    return None
