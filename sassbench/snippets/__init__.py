"""Measure the cycles that a user's own SASS instructions take."""
