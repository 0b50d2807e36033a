"""Answers from the timing model and the instruction table, which need no GPU."""
