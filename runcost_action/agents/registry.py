"""The agents that run-cost reads. Each module is imported only when the ones before it do not claim a file."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from runcost_action.agents.shared.contract import Agent, Format

# Where two of them record one session equally well, the earlier one is used.
MODULES = (
    "pi",
    "patchmill",
    "factory",
    "acp",
    "claude",
    "codex",
    "opencode",
    "gemini",
)


def formats() -> Iterator[tuple[str, Format]]:
    for module in MODULES:
        for log_format in agent(module).formats:
            yield module, log_format


@cache
def agent(module: str) -> Agent:
    path = "runs.patchmill_records" if module == "patchmill" else f"agents.{module}.agent"
    found: Agent = import_module(f"runcost_action.{path}").AGENT
    return found


@cache
def format_named(module: str, name: str) -> Format:
    return next(found for found in agent(module).formats if found.name == name)
