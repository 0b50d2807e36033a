"""Probes that measure the latency of dependent loads."""
