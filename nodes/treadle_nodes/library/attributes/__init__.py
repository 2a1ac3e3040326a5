"""Nodes that make and change attributes."""
