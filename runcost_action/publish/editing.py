"""Change a description with as little time as possible between reading and writing it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from runcost_action.errors import ForgeError, RunCostError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.protocol import Forge
from runcost_action.forge.records import PullRequest
from runcost_action.forge.reference import Reference
from runcost_action.forge.retry import TransientError
from runcost_action.urls import pull_request_address

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Edited:
    url: str
    changed: bool  # in a dry run, whether it would have changed


def edit_description(
    forge: Forge, config: ForgeConfig, reference: Reference, edit: Callable[[str], str], *, dry_run: bool, recheck: bool
) -> Edited:
    """Apply `edit` to a freshly read body. With `recheck`, apply it once more after a write, to undo a lost race."""
    writes = 0

    def attempt() -> Edited:
        nonlocal writes
        pull = forge.pull_request(reference.number)
        _check_server(reference, pull, config)
        url, body = pull.html_url or reference.url, edit(pull.body or "")
        if body == (pull.body or ""):
            return Edited(url, changed=writes > 0)  # a write can land although its reply is lost
        if not dry_run:
            writes += 1
            _write(forge, pull, body)
        return Edited(url, changed=True)

    edited = forge.retry(attempt)
    if recheck and writes:
        confirmed = writes
        try:
            forge.retry(attempt)
        except RunCostError as error:
            if writes > confirmed:  # our text is known to be gone
                raise
            logger.info("The description was updated, but could not be checked again. %s", error.cause)
    return edited


def _check_server(reference: Reference, pull: PullRequest, config: ForgeConfig) -> None:
    asked, public = pull_request_address(reference.url), pull_request_address(pull.html_url)
    server = public.server if public else config.server_url
    if asked and not (asked.is_on(config.server_url) or asked.is_on(server)):
        raise ForgeError(
            f"{reference.url} is not on this forge, which is {server}.", "Set `pr` to a pull request of this forge."
        )


def _write(forge: Forge, pull: PullRequest, body: str) -> None:
    saved = forge.set_description(pull, body)
    # Gitea can answer 201 and change nothing. GitHub does not promise to keep white space.
    if saved.number != pull.number or (saved.body or "").split() != body.split():
        raise TransientError(
            f"The forge accepted the edit of pull request #{pull.number}, but did not save it.",
            "Check for a proxy that redirects or rewrites requests to the API, then run this again.",
        )
