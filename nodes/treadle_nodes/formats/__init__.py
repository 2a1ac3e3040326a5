"""Geometry and array files. The reference is docs/geometry-files.md."""

from treadle_nodes.formats.geometry import FileError
from treadle_nodes.formats.values import load
from treadle_nodes.formats.writing import FrameWriter, save

__all__ = ["FileError", "FrameWriter", "load", "save"]
