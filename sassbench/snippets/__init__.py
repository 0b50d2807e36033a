"""The cycles of a user's own instructions."""
