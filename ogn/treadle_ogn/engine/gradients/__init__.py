"""Gradients of a graph, from a recording of its launches."""
