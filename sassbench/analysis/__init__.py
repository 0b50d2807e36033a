"""Analyse what a kernel does over time: control flow, hazards, scheduling and cycle counts."""
