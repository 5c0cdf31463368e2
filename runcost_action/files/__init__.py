"""From folders, zips and files to JSON records."""
