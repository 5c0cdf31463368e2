"""Pick the client for a forge, importing only that one."""

from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.protocol import Forge


def connect(config: ForgeConfig) -> Forge:
    if config.is_forgejo:
        from runcost_action.forge.forgejo import Forgejo

        return Forgejo(config)
    from runcost_action.forge.github import GitHub

    return GitHub(config)
