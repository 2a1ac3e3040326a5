"""Nodes for numbers, arrays and their files."""
