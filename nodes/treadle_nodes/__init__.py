"""The built-in node library: each `Name.ogn` beside its `Name.py`, found by the entry-point group treadle.nodes."""

from pathlib import Path

import treadle_ogn
from treadle.hosting import seal

seal(__name__, Path(__file__).parent, uses=[treadle_ogn.__name__])
