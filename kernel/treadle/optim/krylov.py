"""Krylov methods. Each improves `system.x` in place, and yields the norm of the residual after every iteration.

A method ends when it can make no progress, and its caller may then start it again from the true residual.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treadle.algorithms.whole_arrays import array_inner
from treadle.memory.api import array, clone, zeros_like
from treadle.optim.operators import LinearOperator, combine


@dataclass
class System:
    matrix: LinearOperator
    preconditioner: LinearOperator | None
    b: array
    x: array

    def new(self) -> array:
        return zeros_like(self.x, requires_grad=False)

    def residual(self) -> array:
        out = zeros_like(self.b, requires_grad=False)
        self.matrix.matvec(self.x, self.b, out, -1.0, 1.0)
        return out.view(out.dtype._scalar_).reshape(*self.x.shape, *self.x.dtype._shape_).view(self.x.dtype)

    def times(self, vector: array, out: array) -> array:
        self.matrix.matvec(vector, out, out, 1.0, 0.0)
        return out

    def preconditioned(self, vector: array, out: array) -> array:
        """`out`, or with no preconditioner the vector itself."""
        if self.preconditioner is None:
            return vector
        self.preconditioner.matvec(vector, out, out, 1.0, 0.0)
        return out


def dot(a: array, b: array) -> float:
    return float(array_inner(a, b))


def norm(a: array) -> float:
    return math.sqrt(dot(a, a))


def _add(target: array, factor: float, more: array) -> None:
    combine(target, factor, more, 1.0, target)


def conjugate_gradients(system: System, r: array) -> Iterator[float]:
    spare, image = system.new(), system.new()
    direction = clone(system.preconditioned(r, spare))
    rho = dot(r, direction)
    while rho and (curvature := dot(direction, system.times(direction, image))):
        _add(system.x, rho / curvature, direction)
        _add(r, -rho / curvature, image)
        square = dot(r, r)
        yield math.sqrt(square)
        z = system.preconditioned(r, spare)
        before, rho = rho, square if z is r else dot(r, z)
        combine(direction, 1.0, z, rho / before, direction)


def conjugate_residuals(system: System, r: array) -> Iterator[float]:
    spare, z_image = system.new(), system.new()
    z = clone(system.preconditioned(r, spare))
    direction, image = clone(z), clone(system.times(z, z_image))
    rho = dot(z, z_image)
    while rho and (size := dot(image, scaled := system.preconditioned(image, spare))):
        _add(system.x, rho / size, direction)
        _add(r, -rho / size, image)
        _add(z, -rho / size, scaled)
        yield norm(r)
        before, rho = rho, dot(z, system.times(z, z_image))
        combine(direction, 1.0, z, rho / before, direction)
        combine(image, 1.0, z_image, rho / before, image)


def stabilized_biconjugate_gradients(system: System, r: array) -> Iterator[float]:
    shadow, direction = clone(r), clone(r)
    spare, image, second_image = system.new(), system.new(), system.new()
    rho = dot(shadow, r)
    while rho:
        step = system.preconditioned(direction, spare)
        if not (slope := dot(shadow, system.times(step, image))):
            return
        alpha = rho / slope
        _add(system.x, alpha, step)
        _add(r, -alpha, image)
        step = system.preconditioned(r, spare)
        size = dot(system.times(step, second_image), second_image)
        omega = dot(second_image, r) / size if size else 0.0
        _add(system.x, omega, step)
        _add(r, -omega, second_image)
        yield norm(r)
        if not omega:
            return
        before, rho = rho, dot(shadow, r)
        _add(direction, -omega, image)
        combine(direction, 1.0, r, rho / before * alpha / omega, direction)


def minimal_residuals(system: System, r: array) -> Iterator[float]:
    """GMRES. It changes `x` only when it is closed."""
    spare, size = system.new(), norm(r)
    combine(r, 1 / size, r, 0.0, r)
    basis, goal = [r], [size]
    rotations: list[tuple[float, float]] = []
    columns: list[list[float]] = []
    try:
        while size:
            following, column = system.times(system.preconditioned(basis[-1], spare), system.new()), []
            for each in basis:
                column.append(dot(following, each))
                _add(following, -column[-1], each)
            for at, (cos, sin) in enumerate(rotations):
                upper, lower = column[at : at + 2]
                column[at : at + 2] = cos * upper + sin * lower, cos * lower - sin * upper
            size = norm(following)
            if not (pivot := math.hypot(column[-1], size)):
                return
            cos, sin = column[-1] / pivot, size / pivot
            rotations.append((cos, sin))
            columns.append([*column[:-1], pivot])
            goal[-1:] = cos * goal[-1], -sin * goal[-1]
            yield abs(goal[-1])
            combine(following, 1 / (size or 1), following, 0.0, following)
            basis.append(following)
    finally:
        triangle, step = np.zeros((len(columns),) * 2), system.new()
        for at, column in enumerate(columns):
            triangle[: at + 1, at] = column
        for weight, each in zip(np.linalg.solve(triangle, goal[:-1]), basis, strict=False):
            _add(step, float(weight), each)
        _add(system.x, 1.0, system.preconditioned(step, spare))
