"""Geometry queries and builds, in the kernel language."""
