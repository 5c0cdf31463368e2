"""The run-detail page, as a file and as a live view."""
