"""Find the pull request that a workflow run is about."""

from runcost_action.errors import ForgeError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.protocol import Forge
from runcost_action.forge.records import PullRequest
from runcost_action.forge.reference import Reference, numbered


def event_pull_request(forge: Forge, config: ForgeConfig) -> Reference | None:
    if config.event.pull_number:
        return numbered(config.event.pull_number, config)
    run = config.event.workflow_run
    if not (run and run.head_sha):
        return None
    # The event's own list of pull requests is empty for forks.
    head = run.head_repository.full_name if run.head_repository else ""
    pulls = forge.retry(lambda: forge.open_pull_requests(head.partition("/")[0], run.head_branch or ""))
    matches = [pull for pull in pulls if pull.head.sha == run.head_sha]
    if head:  # anyone can push that commit to a fork
        matches = [pull for pull in matches if pull.head.repo is None or pull.head.is_in(head)]
    return _only(matches, f"commit {run.head_sha[:10]}", config)


def branch_pull_request(forge: Forge, config: ForgeConfig, agent_branch: str | None) -> Reference | None:
    """The open pull request of the agent's branch, else of the workflow's. A fork's logs cannot choose it."""
    agent_branch = None if config.event.from_fork else agent_branch
    branch = agent_branch or config.branch
    if not branch or (not agent_branch and branch == config.event.default_branch):
        return None
    pulls = forge.retry(lambda: forge.open_pull_requests(config.repository.partition("/")[0], branch))
    matches = [pull for pull in pulls if pull.head.ref == branch and _is_own(pull, config)]
    if not agent_branch:  # not every event names the default branch
        matches = [pull for pull in matches if pull.head.repo and pull.head.repo.default_branch != branch]
    return _only(matches, f"the branch {branch}", config)


def _is_own(pull: PullRequest, config: ForgeConfig) -> bool:
    """The base has the repository's present name, which a rename changes."""
    return pull.head.is_in(pull.base.repo.full_name if pull.base.repo else config.repository)


def _only(pulls: list[PullRequest], head: str, config: ForgeConfig) -> Reference | None:
    numbers = sorted({pull.number for pull in pulls})
    if len(numbers) > 1:
        raise ForgeError(
            f"Several open pull requests have {head} as their head: {', '.join(f'#{n}' for n in numbers)}.",
            "Set `pr` to the one to update.",
        )
    return numbered(numbers[0], config) if numbers else None
