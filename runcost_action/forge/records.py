"""The fields that we read from a forge's JSON. GitHub, Forgejo and Gitea give them the same names."""

from datetime import datetime

from msgspec import Struct

from runcost_action.urls import run_address


class Repository(Struct, frozen=True):
    full_name: str = ""
    default_branch: str = ""

    def is_named(self, name: str) -> bool:
        return self.full_name.lower() == name.lower()


class Branch(Struct, frozen=True):
    ref: str = ""
    sha: str = ""
    repo: Repository | None = None  # null once a fork is deleted

    def is_in(self, repository: str) -> bool:
        return self.repo is not None and self.repo.is_named(repository)


class PullRequest(Struct, frozen=True):
    number: int
    html_url: str = ""
    body: str | None = None
    head: Branch = Branch()
    base: Branch = Branch()
    content_version: int | None = None  # Gitea 1.26 and later refuse a write that echoes a stale one


class WorkflowRun(Struct, frozen=True):
    id: int
    html_url: str = ""
    event: str = ""
    head_sha: str = ""
    head_branch: str | None = None
    head_repository: Repository | None = None
    is_fork_pull_request: bool | None = None  # Forgejo only

    @property
    def shown_number(self) -> int:
        """The number in its web address: the id on GitHub and from Gitea 1.26, else a count within the repository."""
        address = run_address(self.html_url)
        return address.number if address else 0

    def could_be_from_fork(self, repository: str) -> bool:
        # These run on our own branch, yet may check out a fork's code.
        if self.is_fork_pull_request or self.event in ("", "issue_comment", "workflow_run", "merge_group"):
            return True
        if self.head_repository:
            return not self.head_repository.is_named(repository)
        return self.is_fork_pull_request is None and self.event.startswith("pull_request")


class ArtifactRun(Struct, frozen=True):
    id: int = 0


class Artifact(Struct, frozen=True):
    id: int
    name: str
    size_in_bytes: int = 0
    expired: bool = False
    digest: str | None = None
    created_at: datetime | None = None
    workflow_run: ArtifactRun | None = None
