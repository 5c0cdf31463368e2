"""From a report to the pull request's description."""
