"""Geometry: bundles of arrays, and what their names mean."""
