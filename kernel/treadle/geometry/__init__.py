"""Spatial structures, and the queries that kernels make of them."""
