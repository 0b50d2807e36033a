"""The ELF conventions around a kernel's code."""
