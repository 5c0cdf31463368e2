from runcost_action.forge.client import Forge as Forge
