"""Gradients through a graph, and optimising inputs with them. The manual is docs/fitting.md."""
