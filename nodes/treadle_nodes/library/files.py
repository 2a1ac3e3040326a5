"""The files that nodes read and write."""

import math
from pathlib import Path

from treadle_nodes.formats.geometry import file_errors
from treadle_nodes.formats.marks import is_ours
from treadle_nodes.formats.reading import _check_has_content, side_files_like
from treadle_ogn import Context, GraphError
from treadle_ogn.model import source_files


def numbered(context: Context, path: str) -> str:
    # Only a path that asks for the frame makes its node run again at each one.
    return source_files.numbered(path, math.ceil(context.frame)) if source_files.FRAME_MARK.search(path) else path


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
    return context.write_path(file, is_ours=is_ours, side_files=side_files_like(file))
