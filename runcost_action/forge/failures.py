"""Turn a forge's refusal or strange reply into an error that says what to do."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from textwrap import shorten
from typing import NamedTuple, TypeVar

import msgspec

from runcost_action.errors import ForgeError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.retry import ConflictError, TransientError

T = TypeVar("T")

CHECK_ADDRESS = "Check GITHUB_API_URL and that the server can be reached from here, then run this again."


class Purpose(NamedTuple):
    """What a request is for, in the words of a message, and the workflow permission that it takes."""

    action: str
    permission: str


class RefusedError(ForgeError):
    """The forge answered, and would give the same answer again."""

    def __init__(self, cause: str, remedy: str, status: int = 0) -> None:
        super().__init__(cause, remedy)
        self.status = status


def convert(value: object, shape: type[T], purpose: Purpose) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise strange_reply(purpose, error) from None


def strange_reply(purpose: Purpose, error: Exception) -> TransientError:
    cause = f"Could not {purpose.action}: the reply is not what a forge sends ({error})."
    return TransientError(cause, CHECK_ADDRESS, attempts=2)


def failure(status: int, headers: Mapping[str, str], body: object, purpose: Purpose, config: ForgeConfig) -> ForgeError:
    """The error for a reply that is no success. `headers` are looked up by lower-case name."""
    message = str(body.get("message") or "") if isinstance(body, dict) else ""
    message = shorten(config.without_tokens(message), 160, placeholder="...")
    detail = f" ({message})" if message else ""
    cause = f"Could not {purpose.action}: HTTP {status}{detail}."
    wait = _asked_wait(headers)
    if status == 429 or (status == 403 and (wait is not None or "rate limit" in message.lower())):
        wait = 60 if wait is None else wait
        return TransientError(cause, f"That is a rate limit, so run this again in {wait} s or more.", wait=wait)
    if status == 409 or "already changed" in message:  # Forgejo answers 400 with these words.
        return ConflictError(cause)
    if status >= 500 or status == 408:
        return TransientError(cause, wait=wait or 0)
    return RefusedError(cause, remedy_for(status, purpose, config), status)


def _asked_wait(headers: Mapping[str, str]) -> int | None:
    with suppress(KeyError, ValueError):
        if "retry-after" in headers:
            return int(headers["retry-after"])
        if headers["x-ratelimit-remaining"] == "0":
            return max(1, math.ceil(int(headers["x-ratelimit-reset"]) - time.time()))
    return None


def remedy_for(status: int, purpose: Purpose, config: ForgeConfig) -> str:
    if status < 400:
        return "The server redirects this request, so set GITHUB_API_URL to its final address."
    if status in (401, 403, 404) and not config.token:
        names = "FORGEJO_TOKEN or GITEA_TOKEN" if config.is_forgejo else "GITHUB_TOKEN"
        return f"There is no token, so set {names}, or in a workflow the action's token input."
    if status == 401:
        return "The token is wrong or has expired, so give a valid one."
    if status == 403:
        return _forbidden(purpose, config)
    if status in (404, 410):
        return f"Check that it exists in {config.repository} and that the token can see that repository."
    if status in (413, 422):
        return "The forge rejects the request's content; if the description is very long, shorten it."
    return "Check GITHUB_API_URL, then run this again."


def _forbidden(purpose: Purpose, config: ForgeConfig) -> str:
    event = config.event
    writes = purpose.permission.endswith("write")
    may_write_for_forks = event.name == "pull_request_target" and not config.is_forgejo
    if writes and event.from_fork and event.name.startswith("pull_request") and not may_write_for_forks:
        return (
            "A pull request from a fork gets a read-only token, so publish from a second workflow, "
            "on `workflow_run` or `workflow_dispatch`."
        )
    if config.is_forgejo:
        scope = "write:repository" if writes else "read:repository"
        return (
            f"The token lacks permission. A personal token needs the `{scope}` scope, "
            f"and from Gitea 1.26 a job needs `{purpose.permission}` in its `permissions`."
        )
    return f"The token lacks permission, so add `{purpose.permission}` to the job's `permissions`, or to the token's."
