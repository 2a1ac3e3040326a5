"""Survey coordinates: choosing an origin when a file is read, and adding it back when one is written."""

from __future__ import annotations

import numpy as np

from treadle_ogn import Bundle
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.origins import ORIGIN, origin_of, shift_by
from treadle_ogn.toolkit import transformed

_FAR, _FARTHEST = 2.0**14, 1e9  # From the first on, float32 is out by a millimetre.
_STEP = 1000.0


def origin_near(places: Array) -> Array | None:
    """A round place among these, if they lie far out and together. Tiles and frames of one scan mostly share it."""
    if not len(places) or not abs(places[0]).max() >= _FAR:
        return None
    finite = places[np.isfinite(places).all(axis=1)]
    middle = (finite.min(axis=0, initial=_FARTHEST) + finite.max(axis=0, initial=-_FARTHEST)) / 2
    distance = abs(middle).max()
    is_worth_it = _FAR <= distance < _FARTHEST and abs(finite - middle).max() < distance / 8
    return np.round(middle / _STEP) * _STEP + 0.0 if is_worth_it else None


def world_points(geometry: Bundle) -> Array:
    """The points with the origin added, as `float64` if there is one."""
    points: Array = geometry["points"].numpy()
    return points if (origin := origin_of(geometry)) is None else points + origin


def without_origin(geometry: Bundle) -> Bundle:
    """Moved to where its origin says. Volumes keep their precision, and points do not."""
    origin = origin_of(geometry)
    return geometry if origin is None else transformed(geometry.without(ORIGIN), shift_by(origin))
