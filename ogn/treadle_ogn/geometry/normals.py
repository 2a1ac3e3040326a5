"""Normals from faces. Each point adds up its own corners in order, so the sums repeat on any device."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry import kernels
from treadle_ogn.geometry.arrays import frozen_array
from treadle_ogn.geometry.attributes import vectors
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.domains import FACES, STRUCTURE
from treadle_ogn.geometry.topology import topology_of
from treadle_ogn.geometry.triangulation import Run

NORMAL_KERNELS = (kernels.face_normals, kernels.corner_angles, kernels.point_normals, kernels.corner_normals)
_DOMAINS = ("point", "face", "corner")


def normals_of(geometry: Bundle, domain: str = "point", cusp_angle: float = 60.0, run: Run | None = None) -> wp.array:
    """Unit normals from the faces. On corners, faces more than `cusp_angle` degrees apart are not blended."""
    least_cosine = math.cos(math.radians(min(cusp_angle, 180.0))) - 1e-6
    return _normals(geometry, domain, run, kernels.corner_normals, least_cosine)


def deformed(geometry: Bundle, points: Any) -> Bundle:
    """The geometry with its points moved, and with normals that follow them."""
    return with_renewed_normals(geometry.with_attribute("points", points))


def with_renewed_normals(geometry: Bundle) -> Bundle:
    """For a mesh whose points have moved: its normals are worked out again, if and when they are read."""
    arrays = geometry._arrays
    old, corners = arrays.get("normals"), arrays.get(FACES.indices)
    if old is None or corners is None or not corners.size or old.dtype is not wp.vec3 or old.ndim != 1:
        return geometry
    if (domain := geometry._domains["normals"]) not in _DOMAINS or "points" not in arrays:
        return geometry
    return geometry._variant({**arrays, "normals": LateNormals(arrays, domain)}, geometry._device, geometry._extras)


class LateNormals(wp.array):
    """Knows its shape and type, and becomes a plain array when anything wants more of it."""

    _read_only = True

    def __init__(self, arrays: dict[str, wp.array], domain: str) -> None:
        old, points = arrays["normals"], arrays["points"]
        earlier = vars(old).get("_recipe")
        mesh = {"points": points, "normals": earlier[0]["normals"] if earlier else old}
        for name in STRUCTURE:
            if name in arrays:
                mesh[name] = arrays[name]
        vars(self).update(_recipe=(mesh, domain), _copies={}, _array_type_=old._array_type_, device=points.device)
        vars(self).update(dtype=wp.vec3, shape=old.shape, ndim=1, size=old.size)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"'array' object has no attribute '{name}'")
        if recipe := vars(self).get("_recipe"):
            mesh, domain = recipe
            self.__dict__ = dict(vars(frozen_array(_renewed(Bundle(mesh, {"normals": domain})).to(self.device))))
        object.__setattr__(self, "__class__", wp.array)
        return getattr(self, name)


def _renewed(mesh: Bundle) -> wp.array:
    old, domain = mesh["normals"], mesh.domain("normals")
    normals = _normals(mesh, domain, None, kernels.corner_normals_like, old)
    if domain == "point" and (loose := np.diff(topology_of(mesh).faces.point_vertices.starts.numpy()) == 0).any():
        return frozen_array(np.where(loose[:, np.newaxis], old.numpy(), normals.numpy()))
    return normals


def _normals(geometry: Bundle, domain: str, run: Run | None, blend_corners: wp.Kernel, rule: Any) -> wp.array:
    if domain not in _DOMAINS:
        raise GraphError(f"normals cannot be on the {domain} domain", hint=f"choose from {', '.join(_DOMAINS)}")
    topology, points = topology_of(geometry), vectors(geometry)
    faces, run = topology.faces, run or partial(_launch, points.device)

    def result(domain: str, dtype: Any) -> wp.array:
        return wp.zeros(topology.sizes[domain], dtype, device=points.device)

    flat = result("face", wp.vec3)
    run(kernels.face_normals, len(flat), points, faces.indices, faces.starts, flat)
    if domain == "face":
        return flat
    angles, normals = result("corner", wp.float32), result(domain, wp.vec3)
    run(kernels.corner_angles, len(angles), points, faces.indices, faces.starts, faces.owners, flat, angles)
    tables = (*faces.point_vertices, faces.owners, flat, angles)
    if domain == "point":
        run(kernels.point_normals, len(normals), *tables, normals)
    else:
        run(blend_corners, len(normals), *tables, faces.indices, rule, normals)
    return normals


def _launch(device: wp.Device, kernel: wp.Kernel, dim: int, *arguments: Any) -> None:
    moved = [each.to(device) if isinstance(each, wp.array) else each for each in arguments]
    wp.launch(kernel, dim, moved, device=device)
