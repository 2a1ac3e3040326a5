"""Nodes that make and change geometry."""
