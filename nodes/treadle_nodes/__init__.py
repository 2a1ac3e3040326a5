"""The built-in node library: each `Name.ogn` beside its `Name.py`, found by the entry-point group treadle.nodes."""

from pathlib import Path

from treadle.runtime.kernel_cache import seal

seal(__name__, Path(__file__).parent)
