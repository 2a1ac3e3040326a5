"""Taking the divergence out of a staggered velocity grid.

Grids are indexed [x, y, z] and have a border one cell thick. A cell holds the velocities through its three lower faces.
"""

import math

import treadle as wp


@wp.func
def _around(values: wp.array[float], cell: int, row: int, sheet: int):
    return (
        values[cell - 1]
        + values[cell + 1]
        + values[cell - row]
        + values[cell + row]
        + values[cell - sheet]
        + values[cell + sheet]
    )


@wp.kernel
def _close_faces(walls: wp.array3d[wp.vec4], velocity: wp.array3d[wp.vec3]):
    """A wall is its velocity, and then 1; open space is zeros."""
    x, y, z = wp.tid()
    here, flow = walls[x, y, z], velocity[x, y, z]
    behind = wp.vec3i(wp.max(x - 1, 0), wp.max(y - 1, 0), wp.max(z - 1, 0))
    for axis in range(3):
        there = walls[
            wp.where(axis == 0, behind.x, x), wp.where(axis == 1, behind.y, y), wp.where(axis == 2, behind.z, z)
        ]
        if here.w + there.w > 0.0:
            flow[axis] = (here[axis] + there[axis]) / (here.w + there.w)
    velocity[x, y, z] = flow


@wp.kernel
def _set_up(
    walls: wp.array3d[wp.vec4],
    velocity: wp.array3d[wp.vec3],
    growths: wp.array3d[float],
    inflows: wp.array3d[float],
    shares: wp.array3d[float],
):
    i, j, k = wp.tid()
    x, y, z = i + 1, j + 1, k + 1
    closed = walls[i, y, z].w + walls[x + 1, y, z].w + walls[x, j, z].w + walls[x, y + 1, z].w
    closed += walls[x, y, k].w + walls[x, y, z + 1].w
    flow = velocity[x, y, z]
    inflows[x, y, z] = growths[x, y, z] + (
        flow.x + flow.y + flow.z - velocity[x + 1, y, z].x - velocity[x, y + 1, z].y - velocity[x, y, z + 1].z
    )
    shares[x, y, z] = wp.where(walls[x, y, z].w == 0.0 and closed < 6.0, 1.0 / (6.0 - closed), 0.0)


@wp.kernel
def _relax(
    row: int,
    sheet: int,
    inflows: wp.array[float],
    shares: wp.array[float],
    boost: float,
    pressure: wp.array[float],
    older: wp.array[float],
):
    """One Jacobi pass, extrapolated from the one before last, which it replaces. Walls and the border stay at zero."""
    cell = sheet + wp.tid()
    balanced = shares[cell] * (_around(pressure, cell, row, sheet) + inflows[cell])
    older[cell] = older[cell] + boost * (balanced - older[cell])


@wp.kernel
def _subtract_gradient(walls: wp.array3d[wp.vec4], pressure: wp.array3d[float], velocity: wp.array3d[wp.vec3]):
    i, j, k = wp.tid()
    x, y, z = i + 1, j + 1, k + 1
    here = pressure[x, y, z]
    rise = wp.vec3(here - pressure[i, y, z], here - pressure[x, j, z], here - pressure[x, y, k])
    openings = wp.vec3(1.0) - wp.vec3(walls[i, y, z].w, walls[x, j, z].w, walls[x, y, k].w)
    velocity[x, y, z] = velocity[x, y, z] - (1.0 - walls[x, y, z].w) * wp.cw_mul(openings, rise)


def project(velocity: wp.array, walls: wp.array, growths: wp.array, tolerance: float) -> None:
    """Leave about `tolerance` of the divergence, with no flow through walls and the border open to the air.

    `growths` is what the speeds out of each cell should add up to.

    Chebyshev's extrapolation needs no sums over the grid, so its result and its cost depend on nothing but the size.
    """
    device, shape = velocity.device, velocity.shape
    inner = tuple(size - 2 for size in shape)
    inflows, shares, pressure, older = (wp.zeros(shape, dtype=float, device=device) for _ in range(4))
    wp.launch(_close_faces, shape, [walls, velocity], device=device)
    wp.launch(_set_up, inner, [walls, velocity, growths, inflows, shares], device=device)

    # The slowest error is half a wave across the grid, or a quarter upwards from a closed ground.
    contraction = sum(math.cos(math.pi / (size - 1) / parts) for size, parts in zip(shape, (1, 2, 1), strict=True)) / 3
    passes = math.ceil(math.acosh(1.0 / tolerance) / math.acosh(1.0 / contraction))
    row, sheet, boost = shape[2], shape[1] * shape[2], 1.0
    fixed, pressure, older = [row, sheet, inflows.flatten(), shares.flatten()], pressure.flatten(), older.flatten()
    for done in range(passes):
        wp.launch(_relax, inner[0] * sheet, [*fixed, boost, pressure, older], device=device)
        pressure, older = older, pressure
        boost = 1.0 / (1.0 - contraction**2 * (boost / 4.0 if done else 0.5))
    faces = tuple(size - 1 for size in shape)
    wp.launch(_subtract_gradient, faces, [walls, pressure.reshape(shape), velocity], device=device)
