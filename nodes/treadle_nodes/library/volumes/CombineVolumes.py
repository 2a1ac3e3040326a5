"""Arithmetic between two volumes."""

from collections.abc import Callable

import numpy as np

from treadle_nodes.library.tables import floats
from treadle_nodes.library.volumes.tiles import TILE
from treadle_nodes.library.volumes.voxels import Voxels, covering, distinct
from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import Array, check_finite, chosen

_OPERATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "union": np.minimum,
    "intersect": np.maximum,
    "cut": lambda a, b: np.maximum(a, -b),
}


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "scale")
    operation = chosen(inputs, "operation", _OPERATIONS)
    first, second = Voxels(inputs.volume, "inputs.volume"), Voxels(inputs.other, "inputs.other")
    linear, shift = second.mapping_to(first)
    # A voxel is felt as far as the next one.
    middles, reach = (second.tiles() + (TILE - 1) / 2) @ linear.T + shift, abs(linear).sum(axis=1) * (TILE + 0.99) / 2
    tiles = distinct(np.vstack([first.tiles(), covering(middles - reach, middles + reach)]))

    def combined(a: Array, b: Array) -> Array:
        if a.ndim != b.ndim:
            a, b = (a[..., np.newaxis], b) if a.ndim < b.ndim else (a, b[..., np.newaxis])
        return floats(operation(a, b * np.float32(inputs.scale)))

    background = combined(first.background[np.newaxis], second.background[np.newaxis])[0]
    outputs.volume = first.holding(tiles, combined(first.read(tiles, first), second.read(tiles, first)), background)
