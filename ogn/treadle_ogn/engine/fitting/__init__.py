"""Gradients of a graph, and fitting its inputs by them."""
