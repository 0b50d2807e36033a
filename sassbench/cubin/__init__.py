"""Read, write and patch cubins, the ELF files that hold kernels."""
