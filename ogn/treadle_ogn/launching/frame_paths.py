"""Paths that name a file for each frame."""

import math

from treadle_ogn.launching.context import Context
from treadle_ogn.model.source_files import FRAME_MARK, numbered


def numbered_path(context: Context, path: str) -> str:
    """The path with the frame's number in place of its mark. Only a path that has one makes the node rerun at each."""
    return numbered(path, math.ceil(context.frame)) if FRAME_MARK.search(path) else path
