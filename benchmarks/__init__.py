"""Times run-cost beside ccusage on generated logs. Run it with scripts/benchmark."""
