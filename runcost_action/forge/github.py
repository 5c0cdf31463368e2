"""GitHub and GitHub Enterprise Server."""

import requests
from github import Auth, Github

from runcost_action.errors import ForgeError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.http import TIMEOUT_SECONDS, USER_AGENT, Reply
from runcost_action.forge.records import PullRequest, WorkflowRun
from runcost_action.forge.rest import Query, RestForge


class GitHub(RestForge):
    body_limit = 65_536

    def __init__(self, config: ForgeConfig) -> None:
        super().__init__(config, requests.Session())  # PyGithub would hold a download in memory
        self._page_size = {"per_page": 100}
        # The library's retries stay off: they wait without a cap, and cannot start a write from a new read.
        self._requester = Github(
            base_url=config.api_url,
            auth=Auth.Token(config.token) if config.token else None,
            user_agent=USER_AGENT,
            timeout=TIMEOUT_SECONDS,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def open_pull_requests(self, owner: str, branch: str) -> list[PullRequest]:
        return self._open_pull_requests({"head": f"{owner}:{branch}"} if owner and branch else {})

    def run_shown_as(self, number: int) -> WorkflowRun | None:
        return self.run(number)

    def _send(self, method: str, path: str, query: Query, body: dict[str, object] | None) -> Reply:
        headers = {"Accept": "application/vnd.github+json"}
        try:
            return Reply(*self._requester.requestJson(method, path, query, headers, body))
        except RuntimeError:  # how PyGithub declines a redirect
            raise ForgeError(
                f"{self._config.api_url} redirects to another host or scheme, or in a loop.",
                "Set GITHUB_API_URL to the API's final address.",
            ) from None
