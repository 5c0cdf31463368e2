"""Requests that keep the token to its host, and failures that say what to do."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from textwrap import shorten
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests

from runcost_action.errors import ForgeError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.retry import TransientError

T = TypeVar("T")

TIMEOUT_SECONDS = 10
USER_AGENT = "patchmill-run-cost"
_CHECK_ADDRESS = "Check GITHUB_API_URL and that the server can be reached from here, then run this again."


class Purpose(NamedTuple):
    """What a request is for, in the words of a message, and the workflow permission that it takes."""

    action: str
    permission: str


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # found by lower-case name
    text: str

    @classmethod
    def of(cls, response: requests.Response) -> "Reply":
        return cls(response.status_code, response.headers, response.content.decode(errors="replace"))


class RefusedError(ForgeError):
    """The forge answered, and would give the same answer again."""

    def __init__(self, cause: str, remedy: str, status: int = 0) -> None:
        super().__init__(cause, remedy)
        self.status = status


class Bearer(requests.auth.AuthBase):
    """Passed as `auth=`, even when empty, so that a .netrc entry cannot take its place.

    requests drops the header when a redirect changes the host, port or scheme.
    """

    def __init__(self, token: str) -> None:
        self._token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request


@contextmanager
def reaching(url: str, purpose: Purpose) -> Iterator[None]:
    """Replace the library's errors, whose text can hold a signed URL."""
    failed = f"Could not {purpose.action} at {urlsplit(url).netloc.rpartition('@')[2]}"
    try:
        yield
    except requests.exceptions.SSLError:
        raise TransientError(
            f"{failed}: no trusted TLS connection could be made.",
            "If the server has a private certificate authority, set REQUESTS_CA_BUNDLE to its file.",
            attempts=2,
        ) from None
    except requests.Timeout:
        raise TransientError(f"{failed}: no answer in {TIMEOUT_SECONDS} s.", _CHECK_ADDRESS, attempts=2) from None
    except requests.TooManyRedirects:
        raise ForgeError(f"{failed}: the server redirects in a loop.", _CHECK_ADDRESS) from None
    except requests.RequestException:
        raise TransientError(f"{failed}: the connection failed or was cut.", _CHECK_ADDRESS) from None


def decode(reply: Reply, shape: type[T], purpose: Purpose) -> T:
    try:
        return msgspec.json.decode(reply.text, type=shape)
    except msgspec.DecodeError as error:
        raise TransientError(
            f"Could not {purpose.action}: the reply is not what a forge sends ({error}).", _CHECK_ADDRESS, attempts=2
        ) from None


def check(reply: Reply, purpose: Purpose, config: ForgeConfig) -> Reply:
    status = reply.status
    if 200 <= status < 300:
        return reply
    message = _server_message(reply, config)
    cause = f"Could not {purpose.action}: HTTP {status}{f' ({message})' if message else ''}."
    wait = _asked_wait(reply.headers)
    if status == 429 or (status == 403 and (wait is not None or "rate limit" in message.lower())):
        wait = 60 if wait is None else wait
        raise TransientError(cause, f"That is a rate limit, so run this again in {wait} s or more.", wait=wait)
    if status >= 500 or status in (408, 409) or "already changed" in message:  # Forgejo's 400 for a lost race
        raise TransientError(cause, wait=wait or 0)
    raise RefusedError(cause, _remedy(status, purpose, config), status)


class _Problem(msgspec.Struct):
    message: str


def _server_message(reply: Reply, config: ForgeConfig) -> str:
    try:
        message = msgspec.json.decode(reply.text, type=_Problem).message
    except msgspec.DecodeError:
        return ""
    for token in filter(None, (config.token, config.runtime_token)):
        message = message.replace(token, "***")  # some Forgejo versions repeat a token that they do not know
    return shorten(message, 160, placeholder="...")


def _asked_wait(headers: Mapping[str, str]) -> int | None:
    with suppress(KeyError, ValueError):
        if "retry-after" in headers:
            return int(headers["retry-after"])
        if headers["x-ratelimit-remaining"] == "0":
            return max(1, math.ceil(int(headers["x-ratelimit-reset"]) - time.time()))
    return None


def _remedy(status: int, purpose: Purpose, config: ForgeConfig) -> str:
    if status < 400:
        return "The server redirects this request, so set GITHUB_API_URL to its final address."
    if status in (401, 403, 404) and not config.token:
        names = "FORGEJO_TOKEN or GITEA_TOKEN" if config.is_forgejo else "GITHUB_TOKEN"
        return f"There is no token, so set the `token` input, or {names} for the command."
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
    trusted = event.name == "pull_request_target" and not config.is_forgejo
    if writes and event.from_fork and event.name.startswith("pull_request") and not trusted:
        return (
            "A pull request from a fork gets a read-only token, so publish from a second workflow, "
            "on `workflow_run` or `workflow_dispatch`."
        )
    if config.is_forgejo:
        return f"The token lacks permission, so use one with the `{'write' if writes else 'read'}:repository` scope."
    return f"The token lacks permission, so add `{purpose.permission}` to the job's `permissions`."
