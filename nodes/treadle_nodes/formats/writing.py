"""Saving the values on wires, in the format that a file's extension names."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, BinaryIO, Self

import treadle as wp
from treadle_nodes.formats.arrays import write_npy, write_npz, write_png
from treadle_nodes.formats.geometry import Array, Unfit, file_errors
from treadle_nodes.formats.obj import write_obj
from treadle_nodes.formats.ply import write_ply
from treadle_nodes.formats.staging import staged
from treadle_nodes.formats.values import as_bundle, as_geometry, as_numpy, describe, is_geometry
from treadle_ogn import Bundle
from treadle_ogn.model.source_files import FRAME_MARK, numbered

if TYPE_CHECKING:
    from treadle_nodes.formats.usd_write import UsdWriter

Renderer = Callable[[Bundle], Array]

_USD_SUFFIXES = (".usdc", ".usda", ".usd")
_SUFFIXES = (".npy", ".npz", *_USD_SUFFIXES, ".ply", ".obj", ".png")


class FrameWriter:
    """Writes one value for each frame, inside a `with` block. A file appears whole or not at all.

    `####` in `path` becomes the frame number. Without it, USD gathers the frames in one time-sampled stage, which
    appears when the block ends without an error; other formats take one frame. `render` draws geometry for a `.png`.
    A stage declares `up` and `meters_per_unit`; coordinates are written as they are.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        fps: float = 24.0,
        render: Renderer | None = None,
        up: str = "Y",
        meters_per_unit: float = 1.0,
    ) -> None:
        self._path, self._fps, self._render = Path(path), fps, render
        self._space = (up, meters_per_unit)
        self._suffix = self._path.suffix.lower()
        self._numbered = bool(FRAME_MARK.search(str(self._path)))
        self._written = False
        self._stage: UsdWriter | None = None
        self._stage_closer = ExitStack()
        with file_errors("write", self._path):
            if self._suffix not in _SUFFIXES:
                raise Unfit(f"the extension must be one of {', '.join(_SUFFIXES)}")
            check_space(up, meters_per_unit)

    @property
    def takes_many_frames(self) -> bool:
        """Whether `write` may be called for more than one frame."""
        return self._numbered or self._suffix in _USD_SUFFIXES

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stage_closer.__exit__(kind, error, trace)

    def write(self, value: object, frame: int) -> None:
        """Write a bundle, an array or a single value, or raise `FileError`. Nothing keeps a reference to it."""
        path = Path(numbered(str(self._path), frame))
        with file_errors("write", path):
            if self._written and not self.takes_many_frames:
                raise Unfit("it holds one frame; put #### in its name for the frame number")
            if self._suffix not in _USD_SUFFIXES:
                with staged(path) as draft, draft.open("wb") as file:
                    self._write_file(file, value)
            elif self._numbered:
                with self._open_stage(path) as stage:
                    stage.add(as_geometry(value), frame)
            else:
                geometry = as_geometry(value)
                self._stage = self._stage or self._stage_closer.enter_context(self._open_stage(path))
                self._stage.add(geometry, frame)
        self._written = True

    @contextmanager
    def _open_stage(self, path: Path) -> Iterator[UsdWriter]:
        from treadle_nodes.formats.usd_write import UsdWriter  # USD takes a good part of a second to import

        with ExitStack() as stack:
            with file_errors("write", path):
                stage = stack.enter_context(
                    closing(UsdWriter(stack.enter_context(staged(path)), self._fps, *self._space))
                )
            yield stage  # outside file_errors: what the caller's block raises is not about this file
            with file_errors("write", path):
                stage.finish()
                stack.close()

    def _write_file(self, file: BinaryIO, value: object) -> None:
        match self._suffix:
            case ".npy":
                write_npy(file, as_numpy(value))
            case ".npz":
                arrays = value if isinstance(value, Bundle) else {"value": value}
                write_npz(file, {name: as_numpy(array) for name, array in arrays.items()})
            case ".obj":
                write_obj(file, as_geometry(value))
            case ".ply":
                write_ply(file, as_geometry(value))
            case ".png":
                write_png(file, self._pixels(value))

    def _pixels(self, value: object) -> Array:
        if is_geometry(value):
            if self._render is None:
                raise Unfit("a .png of geometry needs a renderer")
            return self._render(as_bundle(as_geometry(value)))
        pixels = as_numpy(value)
        if pixels.ndim < 2 or (isinstance(value, wp.array) and value.ndim != 2):
            raise Unfit(f"a .png holds a 2-D array or a picture of geometry, not {describe(value)}; use .npy")
        return pixels


def check_space(up: str, meters_per_unit: float) -> None:
    if up not in ("Y", "Z") or not 0 < meters_per_unit < math.inf:
        raise Unfit("the up axis must be Y or Z, and the unit a length above zero")


def gathers_frames(path: str) -> bool:
    """Whether all frames go into this one file."""
    return path.lower().endswith(_USD_SUFFIXES) and not FRAME_MARK.search(path)


def save(
    path: str | os.PathLike[str],
    value: object,
    *,
    frame: int = 1,
    fps: float = 24.0,
    render: Renderer | None = None,
    up: str = "Y",
    meters_per_unit: float = 1.0,
) -> None:
    """Write one frame of a value as `FrameWriter` does."""
    with FrameWriter(path, fps=fps, render=render, up=up, meters_per_unit=meters_per_unit) as writer:
        writer.write(value, frame)
