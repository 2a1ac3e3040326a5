"""Nodes that make and change curves."""
