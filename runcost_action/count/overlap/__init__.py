"""Counts once the spending that several runs share, even if they were published separately."""
