"""What a host supplies between the whole frames that it is asked for."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.normals import deformed

RecentPoints = dict[int, NDArray[np.float32] | None]


def supplied_at(supply: Callable[[int], Any], frame: float, recent: RecentPoints) -> Any:
    """The next whole frame's value, whose points are part of the way there if the frame before had as many.

    `recent` keeps two frames' points, so that a host is not asked to go back while it plays.
    """
    before, after = math.floor(frame), math.ceil(frame)
    if before == after:
        return supply(after)
    start = recent[before] if before in recent else _points(supply(before))
    value = supply(after)
    end = recent[after] if after in recent else _points(value)
    recent.clear()
    recent.update({before: start, after: end})
    if start is None or end is None or start.shape != end.shape or np.array_equal(start, end):
        return value
    return deformed(value, wp.array(start + np.float32(frame - before) * (end - start), dtype=wp.vec3, device="cpu"))


def _points(value: Any) -> NDArray[np.float32] | None:
    has_points = isinstance(value, Bundle) and "points" in value and value["points"].dtype is wp.vec3
    return value["points"].numpy().copy() if has_points else None
