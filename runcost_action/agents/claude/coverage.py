"""Which of Claude Code's responses a recorded total covers, and which launch the others belong to."""

from itertools import accumulate

from runcost_action.agents.claude.facts import REMAINDER, Response, signature, sum_of, time_of, tokens_of
from runcost_action.agents.claude.launches import Launch
from runcost_action.agents.shared.counts import Counts


def settle(launches: list[Launch]) -> None:
    """Moves each response that no total covers from `responses` to some launch's `unpaid`."""
    witnesses = _witnesses(launches)
    for launch in launches:
        unpaid = _take_unpaid(launch)
        if not witnesses:
            launch.unpaid += unpaid
            continue
        holder = launch
        for response in sorted(unpaid, key=time_of):  # A subagent's responses follow the one that started it.
            holder = holder if response.agent else witnesses.get(response.key, launch)
            holder.unpaid.append(response)
        if not launch.is_output:
            shown_by = filter(None, (witnesses.get(response.key) for response in launch.responses))
            if output := next((witness for witness in shown_by if witness.is_output), None):
                launch.log, launch.outcome = output.log, output.outcome or "cancelled"


def _witnesses(launches: list[Launch]) -> dict[str, Launch]:
    """By response, the first log without a total that shows it. Output comes first, since it decides the stage."""
    contested = {launch.session for launch in launches if launch.total or launch.is_output}
    witnesses: dict[str, Launch] = {}
    for launch in sorted(launches, key=lambda launch: not launch.is_output):
        if not launch.total and launch.session in contested:
            for response in launch.shown:
                if not (response.agent or response.origin):
                    witnesses.setdefault(response.key, launch)
    return witnesses


def _take_unpaid(launch: Launch) -> list[Response]:
    responses = launch.responses
    if not launch.total:
        launch.responses = []
        return responses
    excess = tokens_of(responses) - sum((sum_of(other.share) for other in (launch, *launch.pooled)), Counts())
    if not excess:
        return []
    if launch.main_loop_only:  # The cost covers everything, so only tokens are to be added.
        launch.total = {model: counts + excess for model, counts in launch.total.items()}
        return []
    responses.sort(key=time_of)
    unpaid = _left_out(excess, responses)
    keys = {response.key for response in unpaid}
    launch.responses = [response for response in responses if response.key not in keys]
    return unpaid


def _left_out(excess: Counts, responses: list[Response]) -> list[Response]:
    """The first responses, as after a kill, or the last. If neither adds up, one stand-in for the difference."""
    for ordered in (responses, responses[::-1]):
        for count, prompt in enumerate(accumulate(response.prompt for response in ordered), 1):
            if prompt and prompt == excess.prompt:
                return ordered[:count]
    first = responses[0]
    model = first.model if all(response.model == first.model for response in responses) else None
    return [Response(*signature(excess), key=f"{first.key} rest", model=model, at=first.at, role=REMAINDER)]
