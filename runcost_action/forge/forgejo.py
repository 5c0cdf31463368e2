"""Forgejo and Gitea."""

import msgspec
import requests

from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.http import TIMEOUT_SECONDS, Bearer, Purpose, RefusedError, Reply, decode
from runcost_action.forge.records import PullRequest, WorkflowRun
from runcost_action.forge.rest import Page, Query, RestForge

_FIND_RUN = Purpose("look up the workflow run", "actions: read")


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
        try:
            return self._search_runs(number)
        except RefusedError as error:
            if error.status != 403:
                raise
        return self._search_runs_with_artifacts(number)  # Gitea 1.25 lists runs only for the repository's owner

    def _search_runs(self, number: int) -> WorkflowRun | None:
        def read(reply: Reply) -> Page[WorkflowRun]:
            listing = decode(reply, _RunList, _FIND_RUN)
            return listing.workflow_runs or [], listing.total_count

        # Forgejo filters by number. Gitea lists all runs, newest first.
        runs = self._pages(_FIND_RUN, "/actions/runs", {"run_number": number}, read)
        run = next((run for run in runs if run.shown_number <= number), None)
        return run if run and run.shown_number == number else None

    def _search_runs_with_artifacts(self, number: int) -> WorkflowRun | None:
        """Artifacts give only their run's id, but within a repository numbers rise with ids."""
        artifacts = self._artifacts(_FIND_RUN, "/actions/artifacts")
        ids = sorted({artifact.workflow_run.id for artifact in artifacts if artifact.workflow_run})
        while ids:
            middle = len(ids) // 2
            run = self.run(ids[middle])
            if run is None:  # deleted
                del ids[middle]
            elif run.shown_number == number:
                return run
            else:
                ids = ids[:middle] if run.shown_number > number else ids[middle + 1 :]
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
