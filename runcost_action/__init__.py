"""Tokens and cost of a coding agent's run, by stage and model."""

__version__ = "1.0.0"
