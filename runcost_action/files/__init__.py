"""From folders, archives and files to JSON records."""
