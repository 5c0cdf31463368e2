"""What every agent's reader uses, and the engine that turns traces into sessions."""
