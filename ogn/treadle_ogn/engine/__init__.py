"""Evaluating a graph."""
