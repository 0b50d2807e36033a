"""Probes that measure the structure of the caches and TLBs."""
