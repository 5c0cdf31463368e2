"""Name a pull request, and look one up by its commit, branch or issue."""

import logging
import re
from dataclasses import dataclass
from datetime import datetime

from runcost_action.errors import ForgeError, SettingError
from runcost_action.forge.client import Forge, State
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.replies import COMMENT_EVENTS, PullRequest
from runcost_action.urls import NUMBER, pull_request_address

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reference:
    """A pull request of the configured repository. The URL's server is not known to be right until `check_server`."""

    number: int
    url: str


def numbered(number: int, config: ForgeConfig) -> Reference:
    route = "pulls" if config.is_forgejo else "pull"
    return Reference(number, f"{config.server_url}/{config.repository}/{route}/{number}")


def parse_reference(text: str, config: ForgeConfig) -> Reference:
    text = text.strip()
    if match := re.fullmatch(rf"#?({NUMBER})", text):
        return numbered(int(match[1]), config)
    address = pull_request_address(text)
    if address is None:
        # The text is not repeated, because it may hold credentials.
        raise SettingError(
            "The pull request is given as neither a number nor a pull request's plain URL.",
            f"Set `pr` to 12, #12 or {numbered(12, config).url}, with no credentials, query, fragment or further path.",
        )
    if not address.is_in(config.repository):
        raise SettingError(
            f"{text} is a pull request of {address.repository}, not of {config.repository}.",
            f"Set `pr` to a pull request of {config.repository}.",
        )
    return Reference(address.number, text.rstrip("/"))


def check_server(forge: Forge, reference: Reference) -> None:
    """Refuse a URL on another forge. A runner may know its own by an internal address, so the forge is asked."""
    asked = pull_request_address(reference.url)
    if asked is None or asked.is_on(forge.config.server_url):
        return
    public = pull_request_address(forge.pull_request_retried(reference.number).html_url)
    server = public.server if public else forge.config.server_url
    if not asked.is_on(server):
        raise ForgeError(
            f"{reference.url} is not on this forge, which is {server}.", "Set `pr` to a pull request of this forge."
        )


def event_pull_request(forge: Forge) -> Reference | None:
    config = forge.config
    if config.event.pull_number:
        return numbered(config.event.pull_number, config)
    run = config.event.workflow_run
    if not (run and run.head_sha):
        return None
    # A run on a schedule or a comment has the default branch as its head. A release's pull request may have it too.
    on_default_branch = run.head_branch == config.event.default_branch and not run.event.startswith("pull_request")
    if on_default_branch or run.event in ("issues", "schedule", *COMMENT_EVENTS):
        return None
    # The event's own list of pull requests is empty for forks.
    repository = run.head_repository.full_name if run.head_repository else ""
    if run.is_on_review:
        repository = run.fork(config.repository)
    head = _head(repository, run.head_branch) if repository and run.head_branch else ""
    matches = [pull for pull in forge.pull_requests("open", head=head) if pull.head.sha == run.head_sha]
    if repository:  # Anyone can push that commit to a fork.
        matches = [pull for pull in matches if pull.head.repo is None or pull.head.is_in(repository)]
    return _only(matches, f"commit {run.head_sha[:10]}", config)


def branch_pull_request(forge: Forge, branch: str) -> Reference | None:
    """The open pull request of one of the repository's own branches."""
    return _only(of_branch(forge, branch, "open"), f"the branch {branch}", forge.config)


def workflow_pull_request(forge: Forge) -> Reference | None:
    """The open pull request of the branch that the workflow runs on, unless that is the default branch."""
    event = forge.config.event
    if event.branch in ("", event.default_branch):
        return None
    # Not every event names the default branch, but every pull request does.
    pulls = of_branch(forge, event.branch, "open")
    matches = [pull for pull in pulls if pull.head.repo and pull.head.repo.default_branch != event.branch]
    return _only(matches, f"the branch {event.branch}", forge.config)


def issue_pull_request(forge: Forge, issue: int) -> Reference | None:
    """The one open pull request that closes this issue. A fork's is left out, since anyone can open one."""
    numbers = {pull.number for pull in forge.pull_requests("open") if not pull.from_fork and issue in pull.closes}
    if len(numbers) > 1:
        logger.info("Several open pull requests close issue #%d: %s. Set `branch` or `pr`.", issue, _listed(numbers))
        return None
    return numbered(numbers.pop(), forge.config) if numbers else None


def of_branch(forge: Forge, branch: str, state: State, since: datetime | None = None) -> list[PullRequest]:
    """The pull requests from the repository's own branch of this name."""
    pulls = forge.pull_requests(state, head=_head(forge.config.repository, branch), since=since)
    return [pull for pull in pulls if pull.branch == branch and not pull.from_fork]


def _head(repository: str, branch: str) -> str:
    owner = repository.partition("/")[0]
    return f"{owner}:{branch}"


def _only(pulls: list[PullRequest], head: str, config: ForgeConfig) -> Reference | None:
    numbers = {pull.number for pull in pulls}
    if len(numbers) > 1:
        raise ForgeError(
            f"Several open pull requests have {head} as their head: {_listed(numbers)}.",
            "Set `pr` to the one to update.",
        )
    return numbered(numbers.pop(), config) if numbers else None


def _listed(numbers: set[int]) -> str:
    return ", ".join(f"#{number}" for number in sorted(numbers))
