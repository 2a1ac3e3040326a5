"""Nodes that make, read and sample volumes."""
