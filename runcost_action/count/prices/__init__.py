"""List prices, for usage that has no recorded cost."""
