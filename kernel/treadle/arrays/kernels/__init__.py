"""Kernels behind array operations. No result depends on the number of threads."""
