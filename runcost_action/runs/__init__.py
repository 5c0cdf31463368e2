"""Which run a file belongs to, and which run to report."""
