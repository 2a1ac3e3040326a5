"""Everything that a bundle shows: each model once with the places of its copies, and each volume in its box."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import treadle as wp
from treadle import TreadleError
from treadle_ogn import Bundle
from treadle_ogn.hosting import Array, bounds_of, nested_bundles
from treadle_ogn.toolkit import check_geometry
from treadle_ui.colormap import apply_ramp, finite_range
from treadle_ui.render.camera import Point
from treadle_ui.render.drawable import Drawable, Floats, as_floats, has_one_each
from treadle_ui.render.volumes import volume_outline, volume_shape

MAX_VECTORS = 50_000
MOST_COPIES = 5_000_000

Range = tuple[float, float] | None


class Copies(NamedTuple):
    """Matrices for column vectors. A colour whose fourth number is 1 replaces the model's own."""

    matrices: Floats
    colors: Floats


class Part(NamedTuple):
    drawable: Drawable
    copies: Copies | None
    """None for what is drawn once, where it lies."""
    outline: Floats | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    parts: list[Part]
    bounds: tuple[Point, Point]
    ramp_range: Range
    vector_lines: Floats | None

    @property
    def has_particles(self) -> bool:
        return any(part.drawable.widths is not None and len(part.drawable.loose_points) for part in self.parts)


def make_scene(geometry: Bundle | wp.Volume, *, color_by: str = "displayColor", vectors: str = "") -> Scene:
    """Raises TreadleError if it is not sound geometry. The values of a volume are called `value`."""
    if isinstance(geometry, wp.Volume):
        geometry = Bundle(volumes={"volume": geometry})
    elif not ("points" in geometry or geometry.instances or geometry.volumes):
        raise TreadleError("there is nothing to draw: the bundle has no `points` of three numbers each")
    check_geometry(geometry)
    bundles = nested_bundles(geometry)
    shapes = {id(each): volume_shape(each) for bundle in bundles for each in bundle.volumes.values()}
    holders = [*bundles, *(group.attributes for bundle in bundles for group in bundle.instances), *shapes.values()]
    palette = _Palette(holders, color_by)
    copies, parts = _copies_by_model(bundles, palette), []
    for bundle in (each for each in bundles if id(each) in copies):
        if bundle.count("point"):
            parts.append(Part(Drawable(bundle, *palette.colors(bundle)), copies[id(bundle)]))
        for volume in bundle.volumes.values():
            shape = shapes[id(volume)]
            own_palette = _Palette([shape], "value", from_zero=True) if color_by == "displayColor" else palette
            parts.append(Part(Drawable(shape, *own_palette.colors(shape)), copies[id(bundle)], volume_outline(volume)))
    box = bounds_of(geometry)
    (x, y, z), (u, v, w) = ((-1.0,) * 3, (1.0,) * 3) if box is None else box.tolist()
    bearers = [geometry, *(shapes[id(each)] for each in geometry.volumes.values())]
    lines = _vector_lines(bearers, vectors, math.dist((x, y, z), (u, v, w)) or 1.0)
    return Scene(parts, ((x, y, z), (u, v, w)), palette.range, lines)


class _Palette:
    """Colours show as they are. Anything else goes through one ramp, by length if it has components."""

    def __init__(self, bundles: list[Bundle], name: str, *, from_zero: bool = False) -> None:
        self._name = name
        holders = [each for each in bundles if has_one_each(each, name) and each[name].size]
        self._values = {id(each): self._amounts(each) for each in holders}
        numbers = [self._values[id(each)] for each in holders if not each.is_string(name)]
        ranges = [found for values in numbers if values.ndim == 1 and (found := finite_range(values))]
        ranges += [(0.0, 0.0)] * from_zero  # Or an even density would take the ramp's darkest colour.
        self.range: Range = (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else None

    def colors(self, bundle: Bundle) -> tuple[Array | None, str]:
        """With their domain."""
        if (values := self._values.get(id(bundle))) is None:
            return None, "point"
        value_range = (0.0, 1.0) if bundle.is_string(self._name) else self.range
        return as_floats(values) if values.ndim == 2 else apply_ramp(values, value_range), bundle.domain(self._name)

    def _amounts(self, bundle: Bundle) -> Array:
        values = bundle[self._name].numpy()
        values = values.reshape(len(values), -1)
        if bundle.is_string(self._name):  # Each text has a number as good as random, and so a colour of its own.
            return values[:, 0] / 2.0**64
        if "color" in self._name.lower() and values.shape[1] in (3, 4):
            return values[:, :3]
        with np.errstate(all="ignore"):
            return values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values.astype(np.float64), axis=1)


def _copies_by_model(bundles: list[Bundle], palette: _Palette) -> dict[int, Copies | None]:
    """Through all levels of nesting. The outermost instance that has a colour gives it."""
    found: dict[int, list[Copies]] = defaultdict(list)
    found[id(bundles[-1])].append(Copies(np.eye(4, dtype=np.float32)[np.newaxis], np.zeros((1, 4), np.float32)))
    joined: dict[int, Copies | None] = {}
    total = 0
    for bundle in (each for each in reversed(bundles) if id(each) in found):
        outer = joined[id(bundle)] = Copies(*map(np.concatenate, zip(*found.pop(id(bundle)), strict=True)))
        for group in filter(len, bundle.instances):
            if (total := total + len(outer.matrices) * len(group)) > MOST_COPIES:
                raise TreadleError(f"there are more than {MOST_COPIES:,} instances, which is too many to draw")
            colors = np.zeros((len(group), 4), np.float32)
            if (own := palette.colors(group.attributes)[0]) is not None:
                colors[:, :3], colors[:, 3] = own, 1.0
            with np.errstate(all="ignore"):
                matrices = outer.matrices[:, np.newaxis] @ group.transforms.numpy()
            colors = np.where(outer.colors[:, np.newaxis, 3:] > 0, outer.colors[:, np.newaxis], colors)
            found[id(group.model)].append(Copies(matrices.reshape(-1, 4, 4), colors.reshape(-1, 4)))
    return joined | {id(bundles[-1]): None}


def _vector_lines(bundles: list[Bundle], name: str, scene_size: float) -> Floats | None:
    """Line ends, scaled so that the longest vector is a twentieth of the scene."""
    holders = [each for each in bundles if has_one_each(each, name, (3,)) and each.domain(name) == "point"]
    pairs = [(each["points"].numpy(), each[name].numpy()) for each in holders if "points" in each]
    for group in (group for each in bundles for group in each.instances if has_one_each(group.attributes, name, (3,))):
        pairs.append((group.transforms.numpy()[:, :3, 3], group.attributes[name].numpy()))
    if not (stride := math.ceil(sum(len(starts) for starts, _ in pairs) / MAX_VECTORS)):
        return None
    starts, directions = (np.concatenate([pair[side][::stride] for pair in pairs], dtype=np.float64) for side in (0, 1))
    with np.errstate(all="ignore"):
        _, longest = finite_range(np.linalg.norm(directions, axis=1)) or (0.0, 0.0)
        ends = starts + directions * (0.05 * scene_size / longest if longest else 0.0)
    return as_floats(np.stack([starts, ends], axis=1).reshape(-1, 3))
