"""Where pinned and attached points should be: at the same points of an animated copy, or on an animated surface."""

from typing import NamedTuple

import numpy as np

import treadle as wp
from treadle_nodes.library.following import Binding, Carrier, surface_turns, turned
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.deformables.arrays import upload
from treadle_nodes.library.solvers.deformables.model import Makeup, Model
from treadle_nodes.library.solvers.deformables.settings import Settings
from treadle_nodes.library.solvers.surfaces import faces_of, remembered
from treadle_ogn import Bundle, Context, GraphError
from treadle_ogn.toolkit import Array, realized, triangles_of


def earlier(geometry: Bundle, name: str, count: int) -> wp.array | None:
    """Vectors that the state has kept, if there are still as many."""
    points = geometry.get(name)
    if points is None or points.dtype is not wp.vec3 or points.shape != (count,):
        return None
    state.longest(points, name)
    return points


class Poses(NamedTuple):
    """A mesh's points when the simulation first saw it, as this step begins if that is known, and as it ends."""

    first: wp.array
    before: wp.array | None
    after: wp.array

    @staticmethod
    def of(mesh: Bundle, port: str, kept: Bundle, name: str, device: wp.Device) -> "Poses":
        after = state.per_point(mesh, "points", wp.vec3, device, port)
        state.longest(after, "points", port)
        first, before = (earlier(kept, f"{name}{each}Points", len(after)) for each in ("Rest", ""))
        return Poses(next(each for each in (first, before, after) if each is not None), before, after)

    def triangles(self, mesh: Bundle, port: str) -> Array:
        """As they were at first, so that a quad never changes its diagonal."""
        return remembered(
            "first triangles",
            (*faces_of(mesh, port), self.first),
            lambda: triangles_of(mesh.with_attribute("points", self.first), f"inputs.{port}").points.numpy(),
        )


class Targets(NamedTuple):
    """Each point's, as the step begins and ends; the same for the turns of the strands' segments; and state to keep."""

    before: Array
    after: Array
    anchors: tuple[wp.array, wp.array] | None
    poses: Poses
    bound: wp.array | None


def targets_of(
    settings: Settings, model: Model, makeup: Makeup, origins: Array, is_pinned: Array, context: Context
) -> Targets | None:
    """`origins` is the point that each was before any tore."""
    mesh, geometry, device, strands = (
        realized(settings.targets, volumes=False),
        settings.geometry,
        context.device,
        makeup.strands,
    )
    if not state.has_points(mesh):
        return None
    poses = Poses.of(mesh, "targets", geometry, "target", device)
    both = (poses.after if poses.before is None else poses.before).to(device), poses.after
    if len(poses.after) in (model.count, origins.max() + 1):
        which = origins if len(poses.after) != model.count else slice(None)
        before, after = (each.numpy()[which].astype(np.float64) for each in both)
        if not strands:
            return Targets(before, after, None, poses, None)
        early, late = (strands.turns_to(upload(each - each[0], wp.vec3, device)) for each in (before, after))
        return Targets(before, after, (early, late), poses, None)

    if not len(mesh.get("faceVertexIndices", ())):
        message = f"the targets need faces, or one float[3] point for each of {model.count}"
        raise GraphError(message, key="inputs.targets")
    triangles, bound = poses.triangles(mesh, "targets"), earlier(geometry, "boundPoints", model.count)
    if not len(triangles):
        raise GraphError("the targets' faces have no area", key="inputs.targets")
    if bound is None or earlier(geometry, "targetRestPoints", len(poses.after)) is None:
        bound, poses = geometry["points"], poses._replace(first=both[0])

    def bind() -> tuple[Carrier, wp.array]:
        points, surface = bound.numpy().astype(np.float64), poses.first.numpy().astype(np.float64)
        guides = np.arange(model.count)
        if model.rods:  # A strand goes with its root, however near its tip hangs to something else.
            free = ~is_pinned[model.rods.chords[:, 1]] & is_pinned[model.rods.chords[:, 2]]
            guides[model.rods.chords[free, 1]] = model.rods.chords[free, 2]
        binding = Binding.on_surface(points[guides], surface, triangles)
        return Carrier(binding, points, surface, device), upload(triangles, wp.vec3i, device)

    carrier, faces = context.cached("carrier", [model, triangles, bound, poses.first], bind, is_pinned.tobytes())
    carried = [carrier.carried(each, surface_turns(faces, poses.first.to(device), each)) for each in both]
    before, after = (points.numpy().astype(np.float64) for points, _ in carried)
    if not strands:
        return Targets(before, after, None, poses, bound)
    posed = strands.turns_to(bound.to(device))
    early, late = (turned(upload(turns.numpy()[model.segments[:, 0]], wp.quat, device), posed) for _, turns in carried)
    return Targets(before, after, (early, late), poses, bound)
