"""Moving what the air of a box holds, so that none is made or lost and none goes below zero.

It passes through faces one axis at a time, by van Leer's limited slopes. Flow along one axis alone squeezes the air,
so each pass works on the amount in a unit of air, and keeps count of that (Easter, 1993).
"""

import math

import treadle as wp
from treadle_ogn import Context, GraphError

MOST_ROUNDS = 2000


@wp.func
def through_faces(velocity: wp.array3d[wp.vec3], x: int, y: int, z: int):
    """The velocities through the lower faces of an inner cell, and through the upper."""
    return velocity[x, y, z], wp.vec3(velocity[x + 1, y, z].x, velocity[x, y + 1, z].y, velocity[x, y, z + 1].z)


@wp.kernel
def _find_outflow(velocity: wp.array3d[wp.vec3], greatest: wp.array[float]):
    i, j, k = wp.tid()
    lower, upper = through_faces(velocity, i + 1, j + 1, k + 1)
    out = wp.max(upper, wp.vec3()) - wp.min(lower, wp.vec3())
    wp.atomic_max(greatest, 0, out.x + out.y + out.z)


@wp.kernel
def _plan(
    velocity: wp.array3d[wp.vec3],
    reach: float,
    crossings: wp.array4d[float],
    airs: wp.array4d[float],
    shares: wp.array4d[float],
):
    x, y, z = wp.tid()
    last = wp.vec3i(velocity.shape[0] - 1, velocity.shape[1] - 1, velocity.shape[2] - 1)
    is_inner = wp.min(wp.min(x, y), z) > 0 and wp.min(last - wp.vec3i(x, y, z)) > 0
    lower, upper = velocity[x, y, z], wp.vec3()
    if is_inner:
        lower, upper = through_faces(velocity, x, y, z)
    air = float(1.0)
    for axis in range(3):
        crossings[axis, x, y, z], airs[axis, x, y, z] = reach * lower[axis], air
        air = wp.where(is_inner and axis < 2, air - reach * (upper[axis] - lower[axis]), 1.0)
        shares[axis, x, y, z] = wp.where(is_inner, 1.0 / air, 0.0)


@wp.func
def limited_slope(behind: float, ahead: float):
    least = wp.min(2.0 * wp.min(wp.abs(behind), wp.abs(ahead)), 0.5 * wp.abs(behind + ahead))
    return wp.where(behind * ahead > 0.0, wp.sign(ahead) * least, 0.0)


@wp.kernel
def find_fluxes(
    stride: int, crossings: wp.array[float], airs: wp.array[float], amounts: wp.array[float], fluxes: wp.array[float]
):
    """What passes each cell's lower face. Arrays are flat, and the next cell along the axis is `stride` further on."""
    i = wp.tid()
    below, crossing = wp.max(i - stride, 0), crossings[i]
    low, high = amounts[below], amounts[i]
    lower, higher = amounts[wp.max(i - 2 * stride, 0)], amounts[wp.min(i + stride, amounts.shape[0] - 1)]
    rising = low + 0.5 * (1.0 - crossing / airs[below]) * limited_slope(low - lower, high - low)
    falling = high - 0.5 * (1.0 + crossing / airs[i]) * limited_slope(high - low, higher - high)
    fluxes[i] = crossing * wp.where(crossing > 0.0, rising, falling)


@wp.kernel
def apply_fluxes(
    stride: int, airs: wp.array[float], shares: wp.array[float], fluxes: wp.array[float], amounts: wp.array[float]
):
    i = wp.tid()
    amount = (amounts[i] * airs[i] + fluxes[i] - fluxes[wp.min(i + stride, fluxes.shape[0] - 1)]) * shares[i]
    amounts[i] = wp.where(wp.abs(amount) > 1.0e-15, amount, 0.0)  # Arithmetic on far smaller numbers is slow.


def carry(context: Context, velocity: wp.array, reach: float, fields: list[wp.array]) -> None:
    """Change the fields in place. `reach` is the time over a cell's width. What reaches the border is gone."""
    device, shape = velocity.device, velocity.shape
    outflow = wp.zeros(1, dtype=float, device=device)
    wp.launch(_find_outflow, tuple(size - 2 for size in shape), [velocity, outflow], device=device)
    needed = float(outflow.numpy()[0]) * reach / 0.95
    if not needed < MOST_ROUNDS:
        raise GraphError("the air moves too fast for its cells", hint="weaken the forces, or use larger cells")
    rounds = max(math.ceil(needed), 1)
    tables = [wp.empty((3, *shape), dtype=float, device=device) for _ in range(3)]
    wp.launch(_plan, shape, [velocity, reach / rounds, *tables], device=device)
    strides, fluxes = (shape[1] * shape[2], shape[2], 1), wp.zeros(velocity.size, dtype=float, device=device)
    passes = [(stride, *(each[axis].flatten() for each in tables)) for axis, stride in enumerate(strides)]
    for field in fields:
        amounts = field.flatten()
        for stride, crossings, airs, shares in passes * rounds:
            context.run(find_fluxes, len(amounts), stride, crossings, airs, amounts, fluxes)
            context.run(apply_fluxes, len(amounts), stride, airs, shares, fluxes, amounts)
