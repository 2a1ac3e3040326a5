"""What a program that hosts an engine needs beyond the graph's API. The reference is docs/graph-api.md."""

from treadle.hosting import LazyArray
from treadle_ogn.geometry.arrays import frozen_array
from treadle_ogn.launching.launcher import Launcher

__all__ = ["Launcher", "LazyArray", "frozen_array"]
