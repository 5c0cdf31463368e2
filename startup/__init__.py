"""Start the action on a runner that has only Python, with nothing but the standard library."""
