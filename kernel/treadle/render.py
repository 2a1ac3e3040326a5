"""Writing a simulation's frames to a USD stage, as `warp.render` does. USD is imported when a renderer is made."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from treadle.memory.any_array import AnyArray
from treadle.memory.host_memory import HostArray

__all__ = ["UsdRenderer"]

Numbers: TypeAlias = Sequence[float]
_ORIGIN, _UNTURNED, _UNSCALED = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0), (1.0, 1.0, 1.0)
_AXES = "XYZ"


def __getattr__(name: str) -> Any:
    reason = "; Treadle has only Warp's USD renderer, see docs/coming-from-warp.md" * (name == "OpenGLRenderer")
    raise AttributeError(f"module 'treadle.render' has no attribute {name!r}{reason}")


def _numbers(values: Any, dtype: type = np.float32) -> HostArray:
    return np.ascontiguousarray(values.numpy() if isinstance(values, AnyArray) else values, dtype)


def _triples(values: Any) -> HostArray:
    return _numbers(values).reshape(-1, 3)


def _indices(values: Any, count: int, group: int) -> HostArray:
    indices = _numbers(values, np.int32).ravel()
    if len(indices) % group or ((indices < 0) | (indices >= count)).any():
        raise ValueError(f"indices must come in groups of {group}, each from 0 to {count - 1}")
    return indices


class UsdRenderer:
    """Each `render_` call sets the prim `/root/NAME` at the present frame, and gives its path.

    A shape goes under its `parent_body`. With `is_template` it is drawn only where `add_shape_instance` puts it.
    """

    def __init__(self, stage: Any, up_axis: str = "Y", fps: float = 60, scaling: float = 1.0) -> None:
        from pxr import Gf, Usd, UsdGeom, UsdLux, Vt

        self._gf, self._geom, self._vt = Gf, UsdGeom, Vt
        self.up_axis, self.fps, self.time = up_axis.upper(), fps, 0.0
        if self.up_axis not in tuple(_AXES):
            raise ValueError(f"up_axis is X, Y or Z, not {up_axis!r}")
        self.stage = stage if isinstance(stage, Usd.Stage) else Usd.Stage.CreateNew(os.fspath(stage))
        self.root = UsdGeom.Xform.Define(self.stage, "/root")
        self.root.ClearXformOpOrder()
        self.root.AddScaleOp().Set(Gf.Vec3f(float(scaling)))
        self.stage.SetDefaultPrim(self.root.GetPrim())
        self.stage.SetMetadata("upAxis", self.up_axis)
        self.stage.SetFramesPerSecond(fps)
        self.stage.SetTimeCodesPerSecond(fps)
        self.stage.SetStartTimeCode(0.0)
        self.stage.SetEndTimeCode(0.0)
        UsdLux.DomeLight.Define(self.stage, "/dome_light")

    def begin_frame(self, time: float) -> None:
        """What follows is at this time, in seconds."""
        self.time = round(time * self.fps, 6)
        self.stage.SetEndTimeCode(max(self.time, self.stage.GetEndTimeCode()))

    def end_frame(self) -> None:
        """Nothing is written until `save`."""

    def save(self) -> bool:
        self.stage.GetRootLayer().Save()
        return True

    def register_body(self, body_name: str) -> None:
        """A transform for shapes to go under."""
        self._geom.Xform.Define(self.stage, f"/root/{body_name}").MakeMatrixXform()

    def _define(self, schema: str, path: Any) -> Any:
        return getattr(self._geom, schema).Define(self.stage, path)

    def _place(self, thing: Any, pos: Numbers, rot: Numbers, scale: Numbers = _UNSCALED) -> None:
        gf, steps = self._gf, thing.GetOrderedXformOps()
        if [step.GetOpName() for step in steps] != ["xformOp:translate", "xformOp:orient", "xformOp:scale"]:
            thing.ClearXformOpOrder()
            steps = [thing.AddTranslateOp(), thing.AddOrientOp(), thing.AddScaleOp()]
        *axis, angle = map(float, rot)
        values = gf.Vec3d(*map(float, pos)), gf.Quatf(angle, *axis), gf.Vec3f(*map(float, scale))
        for step, value in zip(steps, values, strict=True):
            step.Set(value, self.time)

    def _show(self, thing: Any, colors: Any, visible: bool, count: int = 1) -> None:
        thing.CreateVisibilityAttr().Set("inherited" if visible else "invisible", self.time)
        if colors is None:
            return
        rows = _triples(colors)
        if len(rows) not in (1, count):
            raise ValueError(f"{thing.GetPath()} takes one colour{f' or {count}' * (count != 1)}, not {len(rows)}")
        colours = self._geom.Gprim(thing).CreateDisplayColorPrimvar()
        if len(rows) > 1 or not colours.HasAuthoredInterpolation():
            colours.SetInterpolation("vertex" if len(rows) > 1 else "constant")
        each = np.broadcast_to(rows, (count, 3)) if colours.GetInterpolation() == "vertex" else rows
        colours.Set(self._vt.Vec3fArray.FromNumpy(_triples(each)), self.time)

    def _shape(
        self, schema: str, name: str, placing: Sequence[Numbers], body: str | None, is_template: bool, *looks: Any
    ) -> tuple[Any, Any]:
        """A prim that is placed and coloured, and the path that stands for it."""
        path = self.root.GetPath().AppendPath(f"{body}/{name}" if body else name)
        if is_template:
            self.stage.CreateClassPrim("/_templates")
            path = self._define("Xform", f"/_templates/{name}").GetPath()
        thing = self._define(schema, path.AppendChild("shape") if is_template else path)
        self._place(thing, *((_ORIGIN, _UNTURNED, *placing[2:]) if is_template else placing))
        self._show(thing, *looks)
        return thing, path

    def add_shape_instance(
        self,
        name: str,
        shape: Any,
        body: str | None,
        pos: Numbers,
        rot: Numbers,
        scale: Numbers = _UNSCALED,
        color1: Numbers | None = None,
        color2: Numbers | None = None,
        custom_index: int = -1,
        visible: bool = True,
    ) -> Any:
        """A copy of the template whose path is `shape`. The colours and the index are not used."""
        thing, path = self._shape("Xform", name, (pos, rot, scale), body, False, None, visible)
        thing.GetPrim().GetReferences().AddInternalReference(shape)
        thing.GetPrim().SetInstanceable(True)
        return path

    def render_ref(
        self, name: str, path: str, pos: Numbers, rot: Numbers, scale: Numbers, color: Numbers | None = None
    ) -> Any:
        """The default prim of another USD file."""
        _, made = self._shape("Xform", name, (pos, rot, scale), None, False, color, True)
        inner = self.stage.DefinePrim(made.AppendChild("asset"))
        if not inner.HasAuthoredReferences():
            inner.GetReferences().AddReference(os.fspath(path))
        return made

    def render_sphere(
        self,
        name: str,
        pos: Numbers,
        rot: Numbers,
        radius: float,
        parent_body: str | None = None,
        is_template: bool = False,
        color: Numbers | None = None,
        visible: bool = True,
    ) -> Any:
        sphere, path = self._shape("Sphere", name, (pos, rot), parent_body, is_template, color, visible)
        sphere.CreateRadiusAttr().Set(float(radius), self.time)
        return path

    def render_box(
        self,
        name: str,
        pos: Numbers,
        rot: Numbers,
        extents: Numbers,
        parent_body: str | None = None,
        is_template: bool = False,
        color: Numbers | None = None,
        visible: bool = True,
    ) -> Any:
        """`extents` are half its sizes."""
        return self._shape("Cube", name, (pos, rot, extents), parent_body, is_template, color, visible)[1]

    def _size(self, thing: Any, radius: float, height: float, up_axis: int) -> None:
        thing.CreateAxisAttr(_AXES[up_axis])
        thing.CreateRadiusAttr().Set(float(radius), self.time)
        thing.CreateHeightAttr().Set(float(height), self.time)

    @staticmethod
    def _round_shape(schema: str) -> Any:
        def render(
            self: UsdRenderer,
            name: str,
            pos: Numbers,
            rot: Numbers,
            radius: float,
            half_height: float,
            parent_body: str | None = None,
            is_template: bool = False,
            up_axis: int = 1,
            color: Numbers | None = None,
            visible: bool = True,
        ) -> Any:
            thing, path = self._shape(schema, name, (pos, rot), parent_body, is_template, color, visible)
            self._size(thing, radius, 2 * half_height, up_axis)
            return path

        return render

    render_capsule, render_cylinder, render_cone = map(_round_shape, ("Capsule", "Cylinder", "Cone"))

    def render_arrow(
        self,
        name: str,
        pos: Numbers,
        rot: Numbers,
        base_radius: float,
        base_height: float,
        cap_radius: float | None = None,
        cap_height: float | None = None,
        parent_body: str | None = None,
        is_template: bool = False,
        up_axis: int = 1,
        color: Numbers | None = None,
        visible: bool = True,
    ) -> Any:
        """A shaft from `pos` and then a head, which by default is twice as thick and a quarter as long."""
        arrow, path = self._shape("Xform", name, (pos, rot), parent_body, is_template, color, visible)
        head = (
            2 * base_radius if cap_radius is None else cap_radius,
            base_height / 4 if cap_height is None else cap_height,
        )
        for schema, part, start, (radius, height) in (
            ("Cylinder", "base", 0.0, (base_radius, base_height)),
            ("Cone", "cap", base_height, head),
        ):
            thing = self._define(schema, arrow.GetPath().AppendChild(part))
            self._size(thing, radius, height, up_axis)
            self._place(thing, np.eye(3)[up_axis] * (start + height / 2), _UNTURNED)
        return path

    def _set_faces(self, mesh: Any, points: HostArray, indices: HostArray | None, sides: int) -> None:
        mesh.CreateSubdivisionSchemeAttr("none")
        mesh.CreatePointsAttr().Set(self._vt.Vec3fArray.FromNumpy(points), self.time)
        if indices is not None:
            counts = np.full(len(indices) // sides, sides, np.int32)
            mesh.CreateFaceVertexCountsAttr().Set(self._vt.IntArray.FromNumpy(counts), self.time)
            mesh.CreateFaceVertexIndicesAttr().Set(self._vt.IntArray.FromNumpy(indices), self.time)

    def render_mesh(
        self,
        name: str,
        points: Any,
        indices: Any,
        colors: Any = None,
        pos: Numbers = _ORIGIN,
        rot: Numbers = _UNTURNED,
        scale: Numbers = _UNSCALED,
        update_topology: bool = False,
        parent_body: str | None = None,
        is_template: bool = False,
        smooth_shading: bool = True,
        visible: bool = True,
    ) -> Any:
        """Triangles. They are written on the first call, and again with `update_topology`."""
        points = _triples(points)
        mesh, path = self._shape(
            "Mesh", name, (pos, rot, scale), parent_body, is_template, colors, visible, len(points)
        )
        is_new = update_topology or not mesh.GetFaceVertexIndicesAttr().HasAuthoredValue()
        self._set_faces(mesh, points, _indices(indices, len(points), 3) if is_new else None, 3)
        return path

    def _set_rectangle(self, mesh: Any, centre: Any, across: Any, along: Any) -> None:
        corners = centre + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ np.array([across, along])
        self._set_faces(mesh, _triples(corners), np.arange(4, dtype=np.int32), 4)
        mesh.CreateDoubleSidedAttr(True)

    def render_plane(
        self,
        name: str,
        pos: Numbers,
        rot: Numbers,
        width: float,
        length: float,
        color: Numbers = _UNSCALED,
        color2: Numbers | None = None,
        parent_body: str | None = None,
        is_template: bool = False,
        u_scaling: float = 1.0,
        v_scaling: float = 1.0,
        visible: bool = True,
    ) -> Any:
        """A rectangle that faces along its Y axis, with half sizes along X and Z. A size of 0 means 100."""
        mesh, path = self._shape("Mesh", name, (pos, rot), parent_body, is_template, color, visible)
        self._set_rectangle(mesh, 0.0, (0, 0, length or 100.0), (width or 100.0, 0, 0))
        return path

    def render_ground(self, size: float = 100.0, plane: Numbers | None = None) -> Any:
        """A square of this half size through the origin, or where `dot(plane[:3], p) + plane[3]` is 0."""
        *normal, offset = (*np.eye(3)[_AXES.index(self.up_axis)], 0.0) if plane is None else map(float, plane)
        length = np.linalg.norm(normal)
        if not length > 0:
            raise ValueError(f"the plane {plane} has no normal")
        up = np.divide(normal, length)
        across = np.cross(up, np.eye(3)[abs(up).argmin()])
        across *= size / np.linalg.norm(across)
        mesh = self._define("Mesh", "/root/ground")
        self._set_rectangle(mesh, -up * offset / length, across, np.cross(up, across))
        return mesh.GetPath()

    def _instancer(self, name: str, schema: str, positions: HostArray, scales: Any) -> Any:
        """Copies of a shape of radius 1 and height 2."""
        made, vt = self._define("PointInstancer", f"/root/{name}"), self._vt
        made.CreatePrototypesRel().SetTargets([self._define(schema, f"/root/{name}/{schema.lower()}").GetPath()])
        made.CreateProtoIndicesAttr().Set(vt.IntArray(len(positions)), self.time)
        made.CreatePositionsAttr().Set(vt.Vec3fArray.FromNumpy(positions), self.time)
        made.CreateScalesAttr().Set(vt.Vec3fArray.FromNumpy(_triples(scales)), self.time)
        return made

    def render_points(
        self, name: str, points: Any, radius: Any, colors: Any = None, as_spheres: bool = True, visible: bool = True
    ) -> Any:
        """The radius and the colour are one for all, or one for each."""
        points, radii = _triples(points), _numbers(radius).ravel()
        if len(radii) not in (1, len(points)):
            raise ValueError(f"{name} takes one radius or {len(points)}, not {len(radii)}")
        radii = np.broadcast_to(radii, len(points))
        if as_spheres:
            made = self._instancer(name, "Sphere", points, np.repeat(radii, 3))
        else:
            made = self._define("Points", f"/root/{name}")
            made.CreatePointsAttr().Set(self._vt.Vec3fArray.FromNumpy(points), self.time)
            made.CreateWidthsAttr().Set(self._vt.FloatArray.FromNumpy(2 * radii), self.time)
        self._show(made, colors, visible, len(points))
        return made.GetPath()

    def render_line_list(
        self,
        name: str,
        vertices: Any,
        indices: Any,
        color: Numbers | None = None,
        radius: float = 0.01,
        visible: bool = True,
    ) -> Any:
        """A straight curve for each pair of indices."""
        points = _triples(vertices)
        ends, vt = points[_indices(indices, len(points), 2)], self._vt
        made = self._define("BasisCurves", f"/root/{name}")
        made.CreateTypeAttr("linear")
        made.CreatePointsAttr().Set(vt.Vec3fArray.FromNumpy(ends), self.time)
        made.CreateCurveVertexCountsAttr().Set(vt.IntArray.FromNumpy(np.full(len(ends) // 2, 2, np.int32)), self.time)
        made.CreateWidthsAttr().Set([2.0 * radius], self.time)
        made.SetWidthsInterpolation("constant")
        self._show(made, color, visible)
        return made.GetPath()

    def render_line_strip(
        self, name: str, vertices: Any, color: Numbers | None = None, radius: float = 0.01, visible: bool = True
    ) -> Any:
        """A line through the vertices, in order."""
        points = _triples(vertices)
        return self.render_line_list(name, points, np.repeat(np.arange(len(points)), 2)[1:-1], color, radius, visible)
