"""The built-in node library: each `Name.ogn` beside its `Name.py`, found by the entry-point group treadle.nodes."""
