"""Geometry as the readers and writers see it: plain NumPy arrays under USD's names, each on a domain."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treadle import TreadleError

Array = NDArray[Any]
Domain = Literal["point", "face", "corner", "whole"]

TOPOLOGY = ("faceVertexCounts", "faceVertexIndices")


class FileError(TreadleError):
    """A file cannot be read or written. The message names the file, the place in it and the cause."""


class Unfit(Exception):
    """What is wrong with some data, and where in its file. Whoever knows the file's name makes it a `FileError`."""

    def __init__(self, cause: str, where: str = "") -> None:
        super().__init__(cause)
        self.where = where


@contextmanager
def file_errors(verb: str, path: Path) -> Iterator[None]:
    """Raise whatever goes wrong with a file as a `FileError` that names it."""
    try:
        yield
    except Unfit as unfit:
        raise FileError(f"cannot {verb} {path}{', ' if unfit.where else ''}{unfit.where}: {unfit}") from None
    except ValueError as error:  # How a plug-in refuses.
        raise FileError(f"cannot {verb} {path}: {error}") from None
    except OSError as error:
        reason = error.strerror or str(error)
        raise FileError(f"cannot {verb} {path}: {reason[:1].lower()}{reason[1:]}") from None
    except MemoryError:
        raise FileError(f"cannot {verb} {path}: there is not enough memory") from None


class Attribute(NamedTuple):
    """An array whose first axis runs over its domain."""

    values: Array
    domain: Domain


Geometry = dict[str, Attribute]


def make_geometry(points: Array, counts: Array | None = None, indices: Array | None = None) -> Geometry:
    """Points and polygons. A point cloud has empty topology, so that every file gives the same three attributes."""
    empty = np.zeros(0, np.int32)
    return {
        "points": Attribute(as_float32(points), "point"),
        "faceVertexCounts": Attribute(np.ascontiguousarray(empty if counts is None else counts, np.int32), "face"),
        "faceVertexIndices": Attribute(np.ascontiguousarray(empty if indices is None else indices, np.int32), "corner"),
    }


def as_float32(values: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(values, np.float32)


def run_starts(lengths: Array) -> Array:
    """Where each run begins when runs of these lengths lie end to end."""
    return np.cumsum(lengths, dtype=np.int64) - lengths


def expand_runs(starts: Array, lengths: Array, step: int = 1) -> Array:
    """`start, start + step, ...` for each run, end to end."""
    offsets = np.repeat(starts - run_starts(lengths) * step, lengths)
    offsets += np.arange(0, len(offsets) * step, step)
    return offsets


def run_holding(lengths: Array, position: int) -> int:
    """Which of the runs that lie end to end holds `position`."""
    return int(np.searchsorted(np.cumsum(lengths), position, side="right"))


def first_true(mask: Array) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def port_name(name: str, taken: Container[str]) -> str:
    """A file's name for an attribute as an identifier that is not yet taken, so that a kernel can read it."""
    name = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    while name in taken:
        name += "_"
    return name


def domain_sizes(geometry: Geometry) -> dict[Domain, int]:
    return {geometry[name].domain: len(geometry[name].values) for name in ("points", *TOPOLOGY)}


def checked(geometry: Geometry) -> Geometry:
    """The same geometry with its topology filled in, once it is known to be consistent."""
    if "points" not in geometry:
        raise Unfit(f"the geometry has no 'points' attribute; it has {', '.join(geometry) or 'none'}")
    points = geometry["points"].values
    if points.ndim != 2 or points.shape[1] != 3:
        raise Unfit(f"'points' must be a list of 3-vectors, not an array of shape {points.shape}")
    counts, indices = (_integers(geometry, name) for name in TOPOLOGY)
    if (face := first_true(counts < 0)) is not None:
        raise Unfit(f"face {face} has {counts[face]} corners")
    if counts.sum() != len(indices):
        raise Unfit(f"'faceVertexCounts' adds up to {counts.sum()}, but 'faceVertexIndices' has {len(indices)} entries")
    if (corner := first_true((indices < 0) | (indices >= len(points)))) is not None:
        face = run_holding(counts, corner)
        raise Unfit(f"face {face} uses point {indices[corner]}, but there are {len(points)} points")
    geometry = geometry | make_geometry(points, counts, indices)
    sizes = domain_sizes(geometry)
    for name, (values, domain) in geometry.items():
        if domain in sizes and values.shape[:1] != (sizes[domain],):
            raise Unfit(f"'{name}' has shape {values.shape}, but there are {sizes[domain]} {domain}s")
    return geometry


def _integers(geometry: Geometry, name: str) -> Array:
    values = geometry[name].values if name in geometry else np.zeros(0, np.int32)
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise Unfit(f"'{name}' must be a list of integers, not {values.dtype} of shape {values.shape}")
    return values


def spread(attribute: Attribute, geometry: Geometry, domain: Domain) -> Array | None:
    """The attribute's values on `domain`, or None where that would lose some of them."""
    values, source = attribute
    if source == domain:
        return values
    if source == "whole":
        size = domain_sizes(geometry)[domain]
        return np.broadcast_to(values, (size, *values.shape[1:])) if values.shape[:1] == (1,) else None
    if domain != "corner":
        return None
    if source == "face":
        return np.repeat(values, geometry["faceVertexCounts"].values, axis=0)
    return np.take(values, geometry["faceVertexIndices"].values, axis=0)


def as_bytes(colors: Array) -> Array:
    """Colours as 0 to 255: floats and booleans are scaled from 0 to 1, and NaN is black."""
    if colors.dtype.kind in "iu":
        return np.clip(colors.astype(np.float64), 0, 255).astype(np.uint8)
    scaled: Array = np.clip(np.nan_to_num(as_float32(colors)), 0, 1) * 255 + 0.5
    return scaled.astype(np.uint8)


def extent(geometry: Geometry) -> Array:
    """The low and high corners of the box round the finite points and their widths."""
    points = geometry["points"].values
    if not np.isfinite(points).all():
        points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return np.zeros((2, 3), np.float32)
    widths = geometry["widths"].values if "widths" in geometry else np.zeros(0)
    radius = float(widths[np.isfinite(widths)].max(initial=0)) / 2
    # Reducing one column at a time is several times faster than along the axis.
    return as_float32(np.array([(float(axis.min()) - radius, float(axis.max()) + radius) for axis in points.T]).T)
