"""The files that nodes read and write."""

import math
import re
from pathlib import Path

from treadle_nodes.formats.geometry import file_errors
from treadle_nodes.formats.reading import _check_has_content
from treadle_ogn import Context, GraphError


def numbered(context: Context, path: str) -> str:
    # Only a path that asks for the frame makes its node run again at each one.
    return re.sub(r"#+(?=[^/\\]*$)|#{4,}", lambda mark: f"{math.ceil(context.frame):0{len(mark[0])}}", path)


def file_to_read(context: Context, path: str) -> Path:
    """The file for this frame, which is an ordinary one with something in it."""
    file = context.read_path(numbered(context, path))
    with file_errors("read", file):
        _check_has_content(file)
    return file


def file_to_write(context: Context, path: str, *suffixes: str) -> Path:
    """The file for this frame, if the graph may write there."""
    file = context.write_path(numbered(context, path))
    if file.suffix.lower() not in suffixes:
        raise GraphError(f"the extension must be {' or '.join(suffixes)}", key="inputs.path")
    if "####" in str(file):  # The writers would number this too, and so leave the folder that was allowed.
        raise GraphError(f"cannot write under {file.parent}, whose name holds ####", key="inputs.path")
    return file
