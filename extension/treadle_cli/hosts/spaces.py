"""Between a host's Z-up space and the graph's."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_blender.protocol import Array
from treadle_cli.hosts.kernels import transform_vectors, turn_z_up

# Other vectors pass as they are: a bundle does not say which of them are directions.
SPATIAL = ("points", "normals", "velocities", "accelerations")

_Z_TO_Y = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def into_graph(up: str) -> Array:
    return _Z_TO_Y if up == "Y" else np.eye(4)


def is_spatial(name: str, values: Array) -> bool:
    return name in SPATIAL and values.shape[1:] == (3,) and values.dtype == np.float32


def place(name: str, values: Array, matrix: Array, placed: wp.array) -> None:
    """Copy a spatial attribute, transforming it on the way."""
    linear, offset = matrix[:3, :3], matrix[:3, 3] if name == "points" else np.zeros(3)
    if name == "normals":
        linear = np.linalg.pinv(linear).T
    arguments = [_shared(values), wp.mat33(*linear.flat), wp.vec3(*offset), name == "normals", placed]
    wp.launch(transform_vectors, len(values), arguments, device="cpu")


def copy_z_up(values: Array, room: Array) -> None:
    """Copy Y-up vectors, turning them on the way: one pass, where NumPy takes three."""
    wp.launch(turn_z_up, len(values), [_shared(values), _shared(room)], device="cpu")


def _shared(values: Array) -> Any:
    return wp.array(values, dtype=wp.vec3, copy=False, device="cpu")
