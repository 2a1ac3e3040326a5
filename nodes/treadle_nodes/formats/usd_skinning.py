"""Blend shapes and skinning, by USD's own UsdSkel."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from pxr import Usd, UsdSkel, Vt

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.usd_times import Times
from treadle_ogn.geometry.arrays import Array


class Pose(NamedTuple):
    points: Array
    rest: Array
    space: Any
    """The prim in whose space both lie."""


class Skinning:
    def __init__(self, times: Times) -> None:
        self._times, self._cache = times, UsdSkel.Cache()
        self._roots: set[Any] = set()

    def pose(self, prim: Any, rest: Array) -> Pose | None:
        """None if nothing deforms this prim."""
        if not len(rest) or not (root := UsdSkel.Root.Find(prim)):
            return None
        if root.GetPath() not in self._roots:
            self._roots.add(root.GetPath())
            self._cache.Populate(root, Usd.TraverseInstanceProxies(Usd.PrimIsActive & Usd.PrimIsLoaded))
        skin, skeleton = self._cache.GetSkinningQuery(prim), UsdSkel.BindingAPI(prim).GetInheritedSkeleton()
        if not (skin and skeleton and (joints := self._cache.GetSkelQuery(skeleton))):
            return None
        points, animation = Vt.Vec3fArray.FromNumpy(rest), joints.GetAnimQuery()
        if skin.HasBlendShapes() and animation:
            self._add_blend_shapes(prim, skin, animation, points)
        if not skin.HasJointInfluences():
            return Pose(np.array(points), rest, prim)
        time = self._times.at(bool(animation) and animation.JointTransformsMightBeTimeVarying())
        matrices = joints.ComputeSkinningTransforms(time)
        if not matrices or not skin.ComputeSkinnedPoints(matrices, points, time):
            cause = f"its joints and weights do not fit its points and the skeleton {skeleton.GetPath()}"
            raise Unfit(cause, f"prim {prim.GetPath()}")
        bind = np.array(skin.GetGeomBindTransform(time))
        return Pose(np.array(points), (rest @ bind[:3, :3] + bind[3, :3]).astype(np.float32), skeleton.GetPrim())

    def _add_blend_shapes(self, prim: Any, skin: Any, animation: Any, points: Any) -> None:
        time = self._times.at(animation.BlendShapeWeightsMightBeTimeVarying())
        given = dict(zip(animation.GetBlendShapeOrder(), animation.ComputeBlendShapeWeights(time) or (), strict=False))
        weights = Vt.FloatArray([given.get(name, 0.0) for name in skin.GetBlendShapeOrder() or ()])
        if any(weights):
            shapes = UsdSkel.BlendShapeQuery(UsdSkel.BindingAPI(prim))
            tables = shapes.ComputeBlendShapePointIndices(), shapes.ComputeSubShapePointOffsets()
            if not shapes.ComputeDeformedPoints(*shapes.ComputeSubShapeWeights(weights), *tables, points):
                raise Unfit("its blend shapes do not fit its points", f"prim {prim.GetPath()}")
