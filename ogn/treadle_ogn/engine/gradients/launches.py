"""The gradient of one launch that was recorded."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

import treadle as wp
from treadle import hosting
from treadle_ogn.base.errors import GraphError
from treadle_ogn.engine.gradients.cells import Key, Numbers
from treadle_ogn.launching.plans import RecordedLaunch


def backward(record: RecordedLaunch, wanted: Collection[Key], weights: Mapping[Key, Numbers]) -> dict[Key, Any]:
    """Launch again on a tape, since a wire's arrays have no gradient. Keys have the names of slots."""
    launch, values = record.launch, list(record.values)
    if not wanted:
        return {}
    if not launch.has_gradient:
        raise GraphError("no gradient passes through it, because its kernel has enable_backward=False")
    gradients: dict[Key, Any] = {}
    meshes: dict[Key, wp.array] = {}
    varying: dict[Key, wp.array] = {}
    singles = []
    for key in sorted(wanted, key=str):
        slot = launch.slots.index(key[0])
        if isinstance(origin := record.origins[slot], wp.Volume):
            gradients[key] = 1.0  # Whichever node made the volume will say that it has no gradient.
        elif key[1]:
            meshes[key] = getattr(origin, key[1])
        elif isinstance(values[slot], wp.array):
            varying[key] = values[slot] = wp.clone(values[slot], requires_grad=True)
        else:
            kind = launch.slot_types[slot]
            varying[key] = values[slot] = wp.array([values[slot]], kind, device=launch.device, requires_grad=True)
            singles.append(slot)
    try:
        for array in meshes.values():
            array.requires_grad = True
        with hosting.OneLaunchTape() as tape:
            for slot, (shape, dtype, device), start in record.outputs:
                array = wp.zeros(shape, dtype, device=device, requires_grad=_is_real(dtype))
                if start >= 0:
                    wp.copy(array, values[start])
                values[slot] = array
            launch.with_values_in_arrays(singles).run(values)
        for (name, _), weight in weights.items():
            _fill(values[launch.slots.index(name)].grad, weight)
        tape.backward()
        # Two ports may share one mesh, whose gradient counts once.
        gradients |= {key: _gradient(array) for key, array in {id(x[1]): x for x in meshes.items()}.values()}
    finally:
        for array in meshes.values():
            array.requires_grad = False
    for key, array in varying.items():
        slot = launch.slots.index(key[0])
        gradients[key] = _gradient(array)[0] if slot in singles else _gradient(array)
        if slot in record.conversions:
            gradients[key] = record.conversions[slot](gradients[key])
    return gradients


def _is_real(dtype: Any) -> bool:
    return bool(wp.types.type_is_float(wp.types.type_scalar_type(dtype)))


def _gradient(array: wp.array) -> Any:
    assert array.grad is not None
    return array.grad.numpy()


def _fill(gradient: wp.array, weight: Numbers) -> None:
    like = gradient.numpy()
    with np.errstate(over="ignore"):
        gradient.assign(weight.astype(like.dtype).reshape(like.shape))
