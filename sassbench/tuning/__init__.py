"""Make compiled kernels faster without changing what they compute. docs/tuning.md has the method."""
