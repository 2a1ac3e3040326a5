"""The geometry model that formats, nodes, the viewport and hosts share. See docs/geometry.md."""

from pathlib import Path

from treadle.hosting import seal

seal("treadle_ogn", Path(__file__).parents[1])
