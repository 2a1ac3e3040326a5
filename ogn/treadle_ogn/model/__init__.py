"""Graphs: their records, edits and files."""
