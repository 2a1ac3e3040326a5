"""Nodes that step a simulation. The guide is docs/solvers.md."""
