"""Nodes that make and change faces."""
