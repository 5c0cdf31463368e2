from runcost_action.forge import workflow_runs
from runcost_action.forge.client import Forge
from runcost_action.forge.workflow_runs import SourceRun as SourceRun


def resolve_run(forge: Forge, config: object, run: str) -> SourceRun:
    return workflow_runs.resolve_run(forge, run)


def run_url(forge: Forge, config: object, run: SourceRun) -> str | None:
    return workflow_runs.run_url(forge, run)
