"""GitHub and GitHub Enterprise Server, through PyGithub."""

from collections.abc import Callable
from typing import Any, TypeVar

import requests
from github import Auth, Github, GithubException
from github.PaginatedList import PaginatedList
from github.Repository import Repository
from github.WorkflowRun import WorkflowRun

from runcost_action.errors import ForgeError
from runcost_action.forge.client import USER_AGENT, Forge, Page, State
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.failures import Purpose, convert, failure, strange_reply
from runcost_action.forge.http import TIMEOUT_SECONDS, reaching
from runcost_action.forge.replies import Artifact, PullRequest
from runcost_action.forge.retry import in_time

T = TypeVar("T")


class GitHub(Forge):
    body_limit = 65_536

    def __init__(self, config: ForgeConfig) -> None:
        super().__init__(config, requests.Session())  # for downloads, which PyGithub would hold in memory
        self._github = Github(
            base_url=config.api_url,
            auth=Auth.Token(config.token) if config.token else None,
            user_agent=USER_AGENT,
            timeout=TIMEOUT_SECONDS,
            per_page=100,
            lazy=True,
            retry=None,  # The library's retries wait without a cap, and cannot start a write from a new read.
            seconds_between_requests=None,
            seconds_between_writes=None,
        )

    @property
    def _repo(self) -> Repository:
        return self._github.get_repo(self._repository)

    def _get_repository(self, purpose: Purpose) -> object:
        return self._call(purpose, lambda: self._repo.raw_data)

    def _get_pull(self, purpose: Purpose, number: int) -> object:
        return self._call(purpose, lambda: self._repo.get_pull(number).raw_data)

    def _edit_pull(self, purpose: Purpose, pull: PullRequest, body: str) -> object:
        edited = self._repo.get_pull(pull.number)
        self._call(purpose, lambda: edited.edit(body=body))
        return {"number": edited.number, "body": edited.body}

    def _get_run(self, purpose: Purpose, run_id: int) -> object:
        return self._call(purpose, lambda: self._repo.get_workflow_run(run_id).raw_data)

    def _page_of_pulls(self, purpose: Purpose, state: State, head: str, page: int) -> Page[PullRequest]:
        by_head = {"head": head} if head else {}
        pulls = self._repo.get_pulls(state=state, sort="updated", direction="desc", **by_head)
        return self._page(purpose, pulls, page, list[PullRequest])

    def _page_of_artifacts(self, purpose: Purpose, route: str, page: int) -> Page[Artifact]:
        # Told the list's address, PyGithub need not read the run first.
        run = self._github.create_from_raw_data(WorkflowRun, {"artifacts_url": self._repo.url + route})
        return self._page(purpose, run.get_artifacts(), page, list[Artifact])

    def _page(self, purpose: Purpose, listing: PaginatedList[Any], number: int, shape: type[list[T]]) -> Page[T]:
        page = self._call(purpose, lambda: listing.get_page(number - 1))
        # The public `raw_data` and `raw_headers` would request each entry again.
        entries = [entry._rawData for entry in page if entry._rawData]
        return Page(convert(entries, shape, purpose), page[0]._headers if page else {})

    def _call(self, purpose: Purpose, request: Callable[[], T]) -> T:
        try:
            with reaching(self.config.api_url, purpose):
                return in_time(purpose.action, request)
        except GithubException as error:
            raise failure(error.status, error.headers or {}, error.data, purpose, self.config) from None
        except (ValueError, TypeError, AttributeError) as error:  # PyGithub takes a reply's shape on trust.
            raise strange_reply(purpose, error) from None
        except RuntimeError:  # how PyGithub declines a redirect
            raise ForgeError(
                f"{self.config.api_url} redirects to another host or scheme, or in a loop.",
                "Set GITHUB_API_URL to the API's final address.",
            ) from None
