"""Patchmill's records about its runs."""
