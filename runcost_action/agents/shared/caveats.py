"""What any agent's logs may fail to show."""

from runcost_action.agents.shared.session import Caveat, gap

KILLED = gap("killed", "A run was killed or is still going, so its last response may be missing.")
INHERITED = Caveat(
    "inherited", "History copied from a session outside these logs was left out: another run paid for it."
)
