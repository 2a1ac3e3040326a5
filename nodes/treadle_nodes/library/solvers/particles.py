"""The step that grains and liquids share: predict, correct the positions, and take velocities from the result."""

import math
from collections.abc import Iterator

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.colliders import Collider
from treadle_nodes.library.solvers.contacts import STRIDE, Contacts, Surroundings, collide
from treadle_nodes.library.solvers.neighbours import NeighbourSearch
from treadle_ogn import Bundle, Context, Inputs


@wp.kernel
def predict(
    world: Surroundings,
    points: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    gravity: wp.vec3,
    seconds: float,
    moved: wp.array[wp.vec3],
):
    """Begin a substep: apply the forces, and move each particle as if it were alone."""
    i = wp.tid()
    moved[i] = collide(world, i, points[i], points[i] + seconds * (velocities[i] + seconds * gravity))


class Particles:
    """Balls of the solver's `radius`. In each substep, correct `moved`, then write `points` and `velocities`."""

    def __init__(self, inputs: Inputs, context: Context, least_substeps: int) -> None:
        self._inputs, self._context, duration = inputs, context, inputs.deltaSeconds
        self.points, self.velocities, speed = state.moving_points(inputs.geometry, context.device)
        self._collider = Collider(inputs, context.device)
        self.speed = max(speed + math.hypot(*inputs.gravity) * duration, self._collider.sweep / duration)
        needed = (self.speed * duration + self._collider.sweep) / (STRIDE * inputs.radius)
        self.substep_count = state.substep_count(least_substeps, needed, context)
        self.seconds = duration / self.substep_count
        self._contacts = Contacts(inputs, self._collider, self.points, inputs.radius, inputs.friction)
        self.world = self._contacts.world
        self.moved, self.spare = wp.zeros_like(self.points), wp.zeros_like(self.points)

    def substeps(self, search: NeighbourSearch) -> Iterator[int]:
        for substep in range(self.substep_count):
            self._contacts.prepare(substep, self.substep_count)
            self.launch(
                predict, self.world, self.points, self.velocities, self._inputs.gravity, self.seconds, self.moved
            )
            search.update(self.moved, self.speed * self.seconds)
            yield substep

    def launch(self, kernel: wp.Kernel, *arguments: object) -> None:
        self._context.run(kernel, len(self.points), *arguments)

    def swap(self) -> None:
        """Take the positions that were just written to `spare`."""
        self.moved, self.spare = self.spare, self.moved

    def geometry(self, **attributes: wp.array) -> Bundle:
        widths = wp.full(len(self.points), 2.0 * self._inputs.radius, dtype=float, device=self.points.device)
        geometry = self._collider.remembered_by(self._inputs.geometry)
        return state.with_attributes(
            geometry, points=self.points, velocities=self.velocities, widths=widths, **attributes
        )
