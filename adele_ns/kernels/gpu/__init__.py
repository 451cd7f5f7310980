"""Triton versions of the kernels. They compile on first use and are cached on disk."""
