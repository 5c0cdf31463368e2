"""Forgejo and Gitea."""

import msgspec
import requests

from runcost_action.forge.address import run_address
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.http import TIMEOUT_SECONDS, Bearer, Purpose, Reply, decode
from runcost_action.forge.records import PullRequest, WorkflowRun
from runcost_action.forge.rest import Page, Query, RestForge


class _RunList(msgspec.Struct):
    workflow_runs: list[WorkflowRun] | None
    total_count: int | None = None


class _Session(requests.Session):
    """Follows the forge's links to itself at the address we know, since its public one may be out of reach."""

    def __init__(self, api_url: str) -> None:
        super().__init__()
        self._api_url = api_url

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        target = super().get_redirect_target(resp)
        _, own, route = (target or "").partition("/api/v1/repos/")
        return f"{self._api_url}/repos/{route}" if own else target


class Forgejo(RestForge):
    body_limit = 1_000_000  # ours: neither forge sets one

    def __init__(self, config: ForgeConfig) -> None:
        super().__init__(config, _Session(config.api_url))
        self._page_size = {"limit": 50}

    def open_pull_requests(self, owner: str, branch: str) -> list[PullRequest]:
        return self._open_pull_requests({})  # Gitea has no filter for the head

    def run_shown_as(self, number: int) -> WorkflowRun | None:
        purpose = Purpose("list the workflow runs", "actions: read")

        def read(reply: Reply) -> Page[WorkflowRun]:
            listing = decode(reply, _RunList, purpose)
            return listing.workflow_runs or [], listing.total_count

        # Forgejo filters by number. Gitea lists all runs, newest first.
        for run in self._pages(purpose, "/actions/runs", {"run_number": number}, read):
            address = run_address(run.html_url)
            if address and address.number <= number:
                return run if address.number == number else None
        return None

    def _send(self, method: str, path: str, query: Query, body: dict[str, object] | None) -> Reply:
        response = self.session.request(
            method,
            self._config.api_url + path,
            params=query,
            json=body,
            auth=Bearer(self._config.token),
            timeout=TIMEOUT_SECONDS,
            allow_redirects=body is None,  # requests would repeat a write without its body
        )
        return Reply.of(response)
