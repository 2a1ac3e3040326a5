"""Random values that depend only on a seed and an index."""

import numpy as np

import treadle as wp
from treadle_nodes.library.streams import VALUES, random_state
from treadle_nodes.library.values.operands import as_value, leading, operand
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import Array, check_least, chosen, typed

UNIFORM, NORMAL, INTEGER, DIRECTION = 0, 1, 2, 3
DISTRIBUTIONS = {"uniform": UNIFORM, "normal": NORMAL, "integer": INTEGER, "direction": DIRECTION}


@wp.kernel
def draw_reals(seed: int, ids: wp.array[int], kind: int, limits: wp.array2d[float], values: wp.array2d[float]) -> None:
    """A row of components for each id. The two rows of `limits` are the minimum and the maximum."""
    i = wp.tid()
    state = random_state(VALUES, seed, ids[i])
    if kind == DIRECTION:
        values[i, 0], values[i, 1], values[i, 2] = wp.sample_unit_sphere_surface(state)
        return
    for k in range(values.shape[1]):
        t = 0.5 + 0.5 * wp.randn(state) if kind == NORMAL else wp.randf(state)
        values[i, k] = limits[0, k] + t * (limits[1, k] - limits[0, k])


@wp.kernel
def draw_integers(seed: int, ids: wp.array[int], limits: wp.array2d[int], values: wp.array2d[int]) -> None:
    i = wp.tid()
    state = random_state(VALUES, seed, ids[i])
    for k in range(values.shape[1]):
        span = wp.uint64(wp.int64(limits[1, k]) - wp.int64(limits[0, k]) + 1)
        values[i, k] = limits[0, k] + int((wp.uint64(wp.randu(state)) * span) >> 32)


KERNELS = (draw_reals, draw_integers)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, count=0)
    geometry, has_geometry = inputs.geometry, len(inputs.geometry) or "geometry" in context.node.wires
    ids = np.arange((geometry.count("point") or 0) if has_geometry else inputs.count, dtype=np.int32)
    if "ids" in geometry and geometry.domain("ids") == "point":
        own = geometry["ids"].numpy()
        if own.ndim != 1 or own.dtype.kind not in "iu":
            raise GraphError("'ids' must be one integer for each point", key="inputs.geometry")
        ids = own.astype(np.int32)
    outputs.values = as_value(_drawn(inputs, context, ids), 1)
    outputs.value = as_value(_drawn(inputs, context, np.zeros(1, np.int32))[0], 0)
    outputs.geometry = geometry.with_attribute(inputs.name, outputs.values, "point") if has_geometry else geometry


def _drawn(inputs: Inputs, context: Context, ids: Array) -> Array:
    kind = chosen(inputs, "distribution", DISTRIBUTIONS)
    limits = np.zeros((2, 3)) if kind == DIRECTION else _limits(inputs)
    rows, dtype = limits.reshape(2, -1), wp.int32 if kind == INTEGER else wp.float32
    values = wp.zeros((len(ids), rows.shape[1]), dtype, device=context.device)
    start = inputs.seed, typed(ids, wp.int32)
    if kind == INTEGER:
        rows = np.stack([np.ceil(rows[0]), np.floor(rows[1])]).clip(-(2**31), 2**31 - 1)
        if (rows[0] > rows[1]).any():
            raise GraphError("no integer lies from the minimum to the maximum", key="inputs.maximum")
        context.run(draw_integers, len(ids), *start, typed(rows, dtype), values)
    else:
        context.run(draw_reals, len(ids), *start, kind, typed(rows, dtype), values)
    return values.numpy().reshape(len(ids), *limits.shape[1:])


def _limits(inputs: Inputs) -> Array:
    limits = [operand(inputs, name) for name in ("minimum", "maximum")]
    for each in limits:
        if each.rank or not np.isfinite(each.values).all():
            raise GraphError("expected one finite number or vector", key=f"inputs.{each.name}")
    leading(limits)
    return np.stack(np.broadcast_arrays(*(each.values for each in limits)), dtype=np.float64)
