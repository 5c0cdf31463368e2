"""From sessions to a report."""
