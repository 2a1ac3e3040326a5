"""The same geometry in other axes and units, or measured from another origin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treadle_ogn.geometry.affine import Affine
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.bundle import Bundle, Instances
from treadle_ogn.geometry.origins import origin_of, shift_by, with_origin
from treadle_ogn.geometry.placing import transformed, with_models_changed
from treadle_ogn.geometry.roles import ROLES, role_of

_Z_TO_Y = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


def to_graph_space(up: str, meters_per_unit: float) -> Array:
    """The 4 x 4 matrix from a file's or a host's space to metres with Y up."""
    matrix = np.eye(4)
    matrix[:3, :3] = (_Z_TO_Y if up == "Z" else np.eye(3)) * meters_per_unit
    return matrix


def converted(geometry: Bundle, matrix: Array, roles: Mapping[str, str] | None = None) -> Bundle:
    """Unlike a transform, a change of space also changes every model, so turns and scales are only restated.

    `roles` gives those of attributes whose names do not.
    """
    if np.array_equal(matrix, np.eye(4)):
        return geometry
    inverse, turn = np.linalg.inv(matrix), matrix[:3, :3] / Affine(matrix).growth[0]

    def own(bundle: Bundle) -> Bundle:
        given = followed_roles(bundle, matrix, roles or {})
        for name in bundle:
            if (role := role_of(bundle, name)) in ("orientation", "scale"):
                values = bundle[name].numpy().copy()
                if values.ndim == 2:
                    values[:, :3] = values[:, :3] @ (turn if role == "orientation" else abs(turn)).T
                given[name] = bundle.attribute(name, values)
        origin = origin_of(bundle)
        return with_origin(transformed(bundle, matrix, given), None if origin is None else matrix[:3, :3] @ origin)

    def whole(bundle: Bundle) -> Bundle:
        groups = [
            Instances(each.model, matrix @ each.transforms.numpy() @ inverse, own(each.attributes))
            for each in bundle.instances
        ]
        return own(bundle.with_components(())).with_components(groups)

    with np.errstate(all="ignore"):
        return with_models_changed(geometry, whole)


def followed_roles(geometry: Bundle, matrix: Array, roles: Mapping[str, str]) -> dict[str, Any]:
    """The plain 3-vectors that `roles` names, under a matrix."""
    given = {}
    for name in roles.keys() & set(geometry):
        values, follow = geometry[name].numpy(), ROLES[roles[name]].follow
        if follow and values.shape[1:] == (3,) and role_of(geometry, name) == "plain":
            given[name] = geometry.attribute(name, follow(values, Affine(matrix), geometry)[0])
    return given


def at_one_origin(geometries: Sequence[Bundle]) -> list[Bundle]:
    """All measured from the first origin among them. One that has none was made beside them, so it stays."""
    first = next((origin for each in geometries if (origin := origin_of(each)) is not None), None)
    return [each if first is None else measured_from(first, each) for each in geometries]


def measured_from(origin: Array, geometry: Bundle) -> Bundle:
    own = origin_of(geometry)
    if own is None or np.array_equal(own, origin):
        return geometry
    return with_origin(transformed(geometry, shift_by(own - origin)), origin)
