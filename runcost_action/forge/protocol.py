"""What the rest of the package needs from a forge."""

from typing import TYPE_CHECKING, Protocol

from runcost_action.forge.records import Artifact, PullRequest, WorkflowRun
from runcost_action.forge.retry import Retrier

if TYPE_CHECKING:
    from requests import Session


class Forge(Protocol):
    """Each method tries once. The caller picks the unit to repeat, and hands it to `retry`."""

    body_limit: int  # characters in a description
    retry: Retrier
    session: "Session"  # for downloads

    def pull_request(self, number: int) -> PullRequest: ...

    def set_description(self, pull: PullRequest, body: str) -> PullRequest: ...

    def open_pull_requests(self, owner: str, branch: str) -> list[PullRequest]:
        """At least those whose head is that owner's branch."""

    def artifacts(self, run_id: int) -> list[Artifact]: ...

    def run(self, run_id: int) -> WorkflowRun | None: ...

    def run_shown_as(self, number: int) -> WorkflowRun | None:
        """The run whose web address ends in this number."""
