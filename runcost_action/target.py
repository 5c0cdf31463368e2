"""Which pull request a report belongs on, if any."""

from runcost_action.agents.patchmill.runs import MADE_NO_PULL_REQUEST, MERGED
from runcost_action.errors import ForgeError
from runcost_action.forge.address import named_pull_request
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.finding import branch_pull_request, event_pull_request
from runcost_action.forge.protocol import Forge
from runcost_action.forge.reference import Reference, parse_reference
from runcost_action.model import Report
from runcost_action.runs import Choice


class NoPullRequestError(ForgeError):
    """Nothing says which pull request to update."""


class Target:
    def __init__(self, forge: Forge, config: ForgeConfig, pr: str) -> None:
        self.forge, self.config = forge, config
        self._given = parse_reference(pr, config) if pr else None
        self._of_event: Reference | None = None
        self._event_error: ForgeError | None = None  # Kept until the report has been saved.
        try:
            self._of_event = None if pr else event_pull_request(forge, config)
        except ForgeError as error:
            self._event_error = error

    @property
    def event_may_name_one(self) -> bool:
        return bool(self._of_event or self._event_error)

    @property
    def expected(self) -> tuple[str, int] | None:
        """The pull request that is known before any log is read."""
        reference = self._given or self._of_event
        return named_pull_request(reference.url) if reference else None

    def find(self, choices: list[Choice], report: Report, *, logs_from_fork: bool) -> Reference:
        """`pr`, else the URL in the logs unless a fork could have written them, else the event's, else by branch."""
        from_fork = logs_from_fork or self.config.event.from_fork
        urls = [choice.run.pr_url for choice in choices if choice.run.pr_url]
        if report.pull_request and not urls:
            urls.append(report.pull_request)
        branch = next((choice.run.branch for choice in choices if choice.run.branch), None)
        reference = self._given
        if not reference and urls and not from_fork:
            reference = parse_reference(urls[0], self.config)
        if not reference and self._event_error:
            raise self._event_error
        reference = reference or self._of_event
        reference = reference or branch_pull_request(self.forge, self.config, None if from_fork else branch)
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
