"""Paths that name a file for each frame."""

import math
import os

from treadle_ogn.launching.context import Context
from treadle_ogn.model.source_files import FRAME_MARK, numbered


def numbered_path(context: Context, path: str, is_read: bool = False) -> str:
    """The path with the frame's number in place of its mark. Only a path that has one makes the node rerun at each.

    One that `is_read` is taken as it stands if there is a file of that very name.
    """
    if not FRAME_MARK.search(path) or (is_read and os.path.isfile(context._resolve(path))):
        return path
    return numbered(path, math.ceil(context.frame))
