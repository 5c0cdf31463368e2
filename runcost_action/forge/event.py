"""The parts of a workflow's event that say which pull request it concerns and who could have written its logs."""

import json
from dataclasses import dataclass
from pathlib import Path

import msgspec

from runcost_action.errors import ForgeError
from runcost_action.forge.records import Branch, Repository, WorkflowRun


@dataclass(frozen=True)
class Event:
    name: str = ""
    pull_number: int | None = None
    workflow_run: WorkflowRun | None = None
    default_branch: str = ""
    from_fork: bool = False  # true unless the event rules out that a fork wrote the logs


class _PullRequest(msgspec.Struct):
    number: int | None = None
    head: Branch | None = None


class _Issue(msgspec.Struct):
    number: int | None = None
    pull_request: dict[str, object] | None = None


class _Payload(msgspec.Struct):
    pull_request: _PullRequest | None = None
    issue: _Issue | None = None
    workflow_run: WorkflowRun | None = None
    repository: Repository | None = None


def read_event(name: str, path: str, repository: str) -> Event:
    try:
        # Unlike msgspec's parser, this one takes half an emoji in a commit message.
        payload = msgspec.convert(json.loads(Path(path).read_bytes()) if path else {}, _Payload)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise ForgeError(
            f"The workflow's event cannot be read: {error}.", "Point GITHUB_EVENT_PATH at the event's JSON file."
        ) from None
    number = None
    from_fork = name.startswith("pull_request") or name in ("workflow_run", "merge_group")
    if pull := payload.pull_request:
        number, from_fork = pull.number, not (pull.head and pull.head.is_in(repository))
    elif payload.issue and payload.issue.pull_request is not None:
        number, from_fork = payload.issue.number, True  # a comment's event does not say where the head is
    elif payload.workflow_run:
        from_fork = payload.workflow_run.could_be_from_fork(repository)
    default_branch = payload.repository.default_branch if payload.repository else ""
    trigger = payload.workflow_run if name == "workflow_run" else None  # deployment events have this field too
    return Event(name, number, trigger, default_branch, from_fork)
