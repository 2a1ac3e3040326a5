"""The editor, and pictures of geometry. Importing this package loads neither Qt nor OpenGL."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treadle_ui.errors import EditorUnavailable

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    import numpy as np
    from numpy.typing import NDArray

    from treadle_ogn import Bundle

__all__ = ["EditorUnavailable", "render_geometry", "run_editor"]


def run_editor(path: Path | None, *, trust: bool = False) -> int:
    """Open the editor on a graph file, or on a new graph, and return its exit status once it closes.

    `trust` applies to that graph alone. Raises EditorUnavailable if Qt cannot open a window here.
    """
    from treadle_ui.display_checks import require_display, require_qt

    require_qt()
    require_display()
    from treadle_ui.application import run

    return run(path, trust)


def render_geometry(bundle: Bundle, *, bounds: Sequence[Sequence[float]] | None = None) -> NDArray[np.uint8]:
    """A 720 by 960 RGB picture of a bundle, framed whole, top row first. It needs no display.

    `bounds`, the low and high corners of a box, is framed instead, so that several pictures share a camera.
    Raises EditorUnavailable without OpenGL, and TreadleError if the bundle is not geometry.
    """
    from treadle_ui.render.still import render_still

    return render_still(bundle, bounds)
