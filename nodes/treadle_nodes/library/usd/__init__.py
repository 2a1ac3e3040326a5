"""Nodes that read and write the prims of a USD stage, and the others that OmniGraph scenes need."""
