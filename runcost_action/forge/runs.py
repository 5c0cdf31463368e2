"""Work out which workflow run the user means."""

import logging
import re
from dataclasses import dataclass

from runcost_action.errors import ForgeError, SettingError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.protocol import Forge
from runcost_action.forge.records import WorkflowRun
from runcost_action.urls import NUMBER, Address, run_address

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceRun:
    id: int
    url: str | None = None
    from_fork: bool = False  # a fork could have written its artifacts


def resolve_run(forge: Forge, config: ForgeConfig, run: str) -> SourceRun:
    """`run` is empty, an id, the number in a run's web address, or that address."""
    text = run.strip().removeprefix("#")
    if address := run_address(text):
        return _at_address(forge, config, address)
    if text and not re.fullmatch(NUMBER, text):
        raise SettingError(
            "`run-id` is neither a number nor a workflow run's web address.",
            f"Give the run's id, or an address such as {config.server_url}/{config.repository}/actions/runs/123.",
        )
    number = int(text) if text else config.default_run_id
    if number is None:
        raise SettingError("There is no workflow run to take the artifact from.", "Set `run-id`, or give a path.")
    if (trigger := config.event.workflow_run) and number == trigger.id:
        return SourceRun(number, trigger.html_url or None, config.event.from_fork)
    if config.plain_act:  # its runs exist only in its own store
        return SourceRun(number, None, config.event.from_fork)
    if number == config.run_id:
        url = None if config.is_forgejo else f"{config.server_url}/{config.repository}/actions/runs/{number}"
        return SourceRun(number, url, config.event.from_fork)
    return find_run(forge, config, number)


def run_url(forge: Forge, config: ForgeConfig, run: SourceRun) -> str | None:
    """The run's web address. Forgejo and Gitea are asked, for its host and number depend on set-up and version."""
    if run.url or config.plain_act:
        return run.url
    try:
        found = forge.retry(lambda: forge.run(run.id))
    except ForgeError as error:
        logger.info("The run will have no link. %s", error.cause)
        return None
    return found.html_url if found and found.shown_number else None


def find_run(forge: Forge, config: ForgeConfig, number: int) -> SourceRun:
    """The run with this id, or with this number in its address. Forgejo, and Gitea up to 1.25, count these apart."""
    by_id = forge.retry(lambda: forge.run(number))
    if by_id is None:
        shown = forge.retry(lambda: forge.run_shown_as(number)) if config.is_forgejo else None
        return _found(shown, number, config)
    could_be_earlier_number = config.plain_act or config.run_number is None or number < config.run_number
    if config.is_forgejo and by_id.shown_number != number and could_be_earlier_number:
        _rule_out_number(forge, by_id)
    return _found(by_id, number, config)


def _rule_out_number(forge: Forge, by_id: WorkflowRun) -> None:
    rival = forge.retry(lambda: forge.run_shown_as(by_id.id))
    if rival and forge.retry(lambda: forge.artifacts(rival.id)):
        raise SettingError(
            f"`run-id` {by_id.id} is both the id of {by_id.html_url} and the number of {rival.html_url}.",
            "Set `run-id` to the web address of the run that you mean.",
        )
    logger.info("`run-id` %d is the id of %s. No run with that number has artifacts.", by_id.id, by_id.html_url)


def _at_address(forge: Forge, config: ForgeConfig, address: Address) -> SourceRun:
    foreign = SettingError(
        f"`run-id` is a run of {address.server}/{address.repository}, not of this repository.",
        f"Give a run of {config.server_url}/{config.repository}.",
    )
    if not address.is_in(config.repository):
        raise foreign
    run = _found(forge.retry(lambda: forge.run_shown_as(address.number)), address.number, config)
    public = run_address(run.url or "")
    if not (address.is_on(config.server_url) or (public and address.is_on(public.server))):
        raise foreign
    return run


def _found(run: WorkflowRun | None, number: int, config: ForgeConfig) -> SourceRun:
    if run is None:
        raise ForgeError(
            f"Run {number} of {config.repository} was not found, or has no artifact that the token can reach.",
            "Check `run-id` against the run's web address, or download the logs and give them as `path`.",
        )
    return SourceRun(run.id, run.html_url or None, run.could_be_from_fork(config.repository))
