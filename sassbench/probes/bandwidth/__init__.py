"""Probes that measure the bandwidth or the random-access rate of each memory."""
