"""A bundle as USD's prims and attributes: a mesh, points, curves, volumes, and a point instancer for each model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pxr import Gf, Sdf

import treadle as wp
from treadle_nodes.formats.columns import as_float32, port_name
from treadle_nodes.formats.components import curves_of, surface_and_cloud
from treadle_nodes.formats.errors import geometry_errors
from treadle_nodes.formats.usd_common import INTERPOLATIONS, SCHEMA_ATTRIBUTES
from treadle_nodes.formats.values import spelled_out, without_domains
from treadle_ogn import Bundle
from treadle_ogn.geometry.affine import Affine
from treadle_ogn.geometry.arrays import Array, is_quaternion
from treadle_ogn.geometry.bounds import bounds_of
from treadle_ogn.geometry.domains import CURVES
from treadle_ogn.geometry.origins import ORIGIN, origin_of
from treadle_ogn.toolkit import STRUCTURE, Instances, composed, deleted, realized, topology_of

SURFACE, POINTS, MODEL, SHIFT = "Surface", "Points", "Models/Model", "xformOp:translate"
SCALARS = {
    "bool": "bool",
    "uint8": "uchar",
    "int32": "int",
    "uint32": "uint",
    "int64": "int64",
    "uint64": "uint64",
    "float16": "half",
    "float32": "float",
    "float64": "double",
}
# The types that USD's schemas and conventions expect, with the dtype and row shape that they hold.
_STANDARD_TYPES = {
    "points": ("point3f", np.float32, (3,)),
    "normals": ("normal3f", np.float32, (3,)),
    "velocities": ("vector3f", np.float32, (3,)),
    "accelerations": ("vector3f", np.float32, (3,)),
    "widths": ("float", np.float32, ()),
    "ids": ("int64", np.int64, ()),
    "displayColor": ("color3f", np.float32, (3,)),
    "displayOpacity": ("float", np.float32, ()),
    "st": ("texCoord2f", np.float32, (2,)),
}


class Declaration(NamedTuple):
    type_name: str
    interpolation: str | None = None
    element_size: int = 1


Attributes = dict[str, tuple[Declaration, Array]]


class Prim(NamedTuple):
    path: str
    """From the prim that holds the whole geometry."""
    type_name: str
    attributes: Attributes


VolumeFile = Callable[[str, wp.Volume], str]
"""Stores a volume under a name, and gives its file's path from the stage."""


def prims_of(geometry: Bundle, store: VolumeFile) -> Iterator[Prim]:
    """The geometry is spelled out."""
    origin = origin_of(geometry)
    for prim in _prims(geometry if origin is None else geometry.without(ORIGIN), store, ""):
        if origin is not None and "/" not in prim.path:
            prim.attributes[SHIFT] = Declaration("double3"), origin
        yield prim


def _prims(geometry: Bundle, store: VolumeFile, parent: str) -> Iterator[Prim]:
    groups = {at: (group, _placements(group)) for at, group in enumerate(geometry.instances, 1)}
    if sheared := [group for group, placements in groups.values() if placements is None]:
        with geometry_errors():  # An instancer can only move, turn and scale.
            geometry = spelled_out(realized(geometry.with_components(sheared)))
    volumes, geometry = geometry.volumes, geometry.with_components((), {})
    curve_count = len(topology_of(geometry).curves)
    rest = deleted(geometry, "curve", np.ones(curve_count, bool))
    surface, cloud = surface_and_cloud(without_domains(rest, CURVES.domain, CURVES.vertex_domain))
    if surface:
        yield Prim(parent + SURFACE, "Mesh", attributes_of(surface))
    if cloud and (len(cloud["points"]) or not (curve_count or groups or volumes)):
        yield Prim(parent + POINTS, "Points", attributes_of(cloud))
    if curve_count:
        yield Prim(f"{parent}Curves", "BasisCurves", attributes_of(curves_of(geometry)))
    for at, (group, placements) in groups.items():
        if placements:
            own = {name: each for name, each in _primvars(group.attributes).items() if name not in placements}
            yield Prim(f"{parent}Instances{at}", "PointInstancer", placements | own)
            yield from _prims(group.model, store, f"{parent}Instances{at}/{MODEL}/")
    if volumes:
        yield Prim(f"{parent}Volume", "Volume", {"extent": _extent(Bundle(volumes=volumes))})
    fields: set[str] = set()
    for name, volume in volumes.items():
        fields.add(name := port_name(name, fields))
        texts = {"filePath": ("asset", store(name, volume)), "fieldName": ("token", name)}
        attributes = {key: (Declaration(kind), np.array([text], object)) for key, (kind, text) in texts.items()}
        yield Prim(f"{parent}Volume/{name}", "OpenVDBAsset", attributes)


def attributes_of(geometry: Bundle) -> Attributes:
    """Those of a prim that has points."""
    return {"extent": _extent(geometry)} | _primvars(geometry)


def _extent(geometry: Bundle) -> tuple[Declaration, Array]:
    bounds = bounds_of(geometry)
    return Declaration("float3[]"), as_float32(np.zeros((2, 3)) if bounds is None else bounds)


def _placements(group: Instances) -> Attributes | None:
    """None if a transform shears."""
    affine = Affine(group.transforms.numpy())
    with np.errstate(all="ignore"):
        scales = np.linalg.norm(affine.linear, axis=1) * np.where(affine.mirrors, -1.0, 1.0)[:, np.newaxis]
        turns = _turns(affine.linear, scales)
        errors = abs(composed(affine.shifts, turns, scales)[:, :3, :3] - affine.linear).max(axis=(1, 2))
    if (errors > 1e-5 * abs(scales).max(axis=1)).any():
        return None
    return {
        "extent": _extent(Bundle(instances=[group])),
        "protoIndices": (Declaration("int[]"), np.zeros(len(group), np.int32)),
        "positions": (Declaration("point3f[]"), as_float32(affine.shifts)),
        "orientations": (Declaration("quath[]"), turns.astype(np.float16)),  # For readers older than USD 24.03.
        "orientationsf": (Declaration("quatf[]"), as_float32(turns)),
        "scales": (Declaration("float3[]"), as_float32(scales)),
    }


def _turns(linear: Array, scales: Array) -> Array:
    matrices = np.tile(np.eye(4), (len(linear), 1, 1))
    matrices[:, :3, :3] = linear / np.where(scales == 0, 1.0, scales)[:, np.newaxis]
    return Affine(matrices).turns


def _primvars(geometry: Bundle) -> Attributes:
    attributes: Attributes = {}
    for name in geometry:
        usd_name, declaration, values = to_usd_attribute(geometry, name)
        while usd_name in attributes:
            usd_name += "_"
        attributes[usd_name] = declaration, values
    return attributes


def to_usd_attribute(geometry: Bundle, name: str) -> tuple[str, Declaration, Array]:
    """An attribute's name, declaration and values in USD."""
    values, domain = geometry[name].numpy(), geometry.domain(name)
    if name in STRUCTURE:
        return name, Declaration("int[]"), values
    interpolation, primvar = INTERPOLATIONS[domain], f"primvars:{port_name(name, ())}"
    if geometry.is_string(name):
        return primvar, Declaration("string[]", interpolation), geometry.strings(name)
    if name in _STANDARD_TYPES and values.shape[1:] == _STANDARD_TYPES[name][2]:
        type_name, dtype, _ = _STANDARD_TYPES[name]
        with np.errstate(all="ignore"):
            values = np.ascontiguousarray(values, dtype)
        if name in ("normals", "widths"):
            return name, Declaration(f"{type_name}[]", interpolation), values
        if name in ("points", *SCHEMA_ATTRIBUTES) and domain == "point":  # these have no other interpolation
            return name, Declaration(f"{type_name}[]"), values
        return primvar, Declaration(f"{type_name}[]", interpolation), values

    if is_quaternion(geometry[name].dtype):
        return primvar, Declaration("quatf[]", interpolation), as_float32(values)
    values = np.ascontiguousarray(values, values.dtype if values.dtype.name in SCALARS else np.int32)
    scalar, shape = SCALARS[values.dtype.name], values.shape[1:]
    if len(shape) == 1 and Sdf.ValueTypeNames.Find(f"{scalar}{shape[0]}[]"):
        return primvar, Declaration(f"{scalar}{shape[0]}[]", interpolation), values
    if shape in ((2, 2), (3, 3), (4, 4)) and values.dtype.kind == "f":
        return primvar, Declaration(f"matrix{shape[0]}d[]", interpolation), values.astype(np.float64)
    return primvar, Declaration(f"{scalar}[]", interpolation, math.prod(shape)), values.reshape(-1)


def usd_array(declaration: Declaration, values: Array) -> Any:
    if declaration.type_name in ("asset", "token"):
        return Sdf.AssetPath(values[0]) if declaration.type_name == "asset" else values[0]
    if declaration.type_name == "double3":
        return Gf.Vec3d(*values.tolist())
    kind = Sdf.ValueTypeNames.Find(declaration.type_name).type.pythonClass
    return kind(values.tolist()) if values.dtype.hasobject else kind.FromNumpy(values)
