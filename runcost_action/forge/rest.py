"""The routes that GitHub, Forgejo and Gitea have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import msgspec
import requests

from runcost_action.errors import ForgeError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.deadline import in_time
from runcost_action.forge.http import USER_AGENT, Purpose, RefusedError, Reply, check, decode, reaching
from runcost_action.forge.records import Artifact, PullRequest, Repository, WorkflowRun
from runcost_action.forge.retry import Retrier
from runcost_action.urls import pull_request_address

T = TypeVar("T")
Query = dict[str, str | int]
Page = tuple[list[T], int | None]  # the entries, and the total over all pages where the body gives it

MAX_PAGES = 200


class _ArtifactList(msgspec.Struct):
    artifacts: list[Artifact] | None
    total_count: int | None = None


class RestForge(ABC):
    body_limit: int
    _page_size: Query

    def __init__(self, config: ForgeConfig, session: requests.Session) -> None:
        self.retry = Retrier()
        self.session = session
        self.session.headers["User-Agent"] = USER_AGENT
        self._config = config
        self._repository = config.repository

    @abstractmethod
    def _send(self, method: str, path: str, query: Query, body: dict[str, object] | None) -> Reply: ...

    def pull_request(self, number: int) -> PullRequest:
        purpose = Purpose(f"read pull request #{number}", "pull-requests: write")
        pull = decode(self._request(purpose, f"/pulls/{number}"), PullRequest, purpose)
        address = pull_request_address(pull.html_url)
        if address and not address.is_in(self._repository):
            # After a rename reads are redirected, but a write has to use the new name.
            self._repository = decode(self._request(purpose, ""), Repository, purpose).full_name or self._repository
        at_address = address and address.is_in(self._repository) and address.number == number
        if pull.number != number or (pull.html_url and not at_address):
            raise ForgeError(
                f"Asked for pull request #{number} of {self._config.repository}, the forge sent another.",
                "Check GITHUB_API_URL and any proxy in front of the forge.",
            )
        return pull

    def set_description(self, pull: PullRequest, body: str) -> PullRequest:
        purpose = Purpose(f"edit pull request #{pull.number}", "pull-requests: write")
        fields: dict[str, object] = {"body": body}
        if pull.content_version is not None:
            fields["content_version"] = pull.content_version
        return decode(self._request(purpose, f"/pulls/{pull.number}", body=fields), PullRequest, purpose)

    def artifacts(self, run_id: int) -> list[Artifact]:
        purpose = Purpose(f"list the artifacts of run {run_id}", "actions: read")
        return self._artifacts(purpose, f"/actions/runs/{run_id}/artifacts")

    def run(self, run_id: int) -> WorkflowRun | None:
        purpose = Purpose(f"read run {run_id}", "actions: read")
        try:
            return decode(self._request(purpose, f"/actions/runs/{run_id}"), WorkflowRun, purpose)
        except RefusedError as error:
            if error.status == 404:
                return None
            raise

    def _artifacts(self, purpose: Purpose, route: str) -> list[Artifact]:
        def read(reply: Reply) -> Page[Artifact]:
            if reply.text.lstrip().startswith("["):  # Forgejo
                return decode(reply, list[Artifact], purpose), None
            listing = decode(reply, _ArtifactList, purpose)
            return listing.artifacts or [], listing.total_count

        return list(self._pages(purpose, route, {}, read))

    def _open_pull_requests(self, query: Query) -> list[PullRequest]:
        purpose = Purpose("list the open pull requests", "pull-requests: write")

        def read(reply: Reply) -> Page[PullRequest | None]:
            return decode(reply, list[PullRequest | None], purpose), None  # null where the forge could not load one

        return list(filter(None, self._pages(purpose, "/pulls", {"state": "open", **query}, read)))

    def _request(
        self, purpose: Purpose, route: str, query: Query | None = None, body: dict[str, object] | None = None
    ) -> Reply:
        send = partial(self._send, "PATCH" if body else "GET", f"/repos/{self._repository}{route}", query or {}, body)
        with reaching(self._config.api_url, purpose):
            reply = in_time(purpose.action, send)
        return check(reply, purpose, self._config)

    def _pages(self, purpose: Purpose, route: str, query: Query, read: Callable[[Reply], Page[T]]) -> Iterator[T]:
        # A short page need not be the last, since a server may cap the size. Links may name another host.
        seen = 0
        for page in range(1, MAX_PAGES + 1):
            reply = self._request(purpose, route, {**query, **self._page_size, "page": page})
            entries, total = read(reply)
            yield from entries
            seen += len(entries)
            if (counted := reply.headers.get("x-total-count", "")).isdecimal():
                total = int(counted)
            if not entries or not (seen < (total or 0) or 'rel="next"' in reply.headers.get("link", "")):
                return
        raise ForgeError(
            f"Could not {purpose.action}: the list has over {MAX_PAGES} pages.", "Set `pr` and `path` instead."
        )
