"""Launching a kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from treadle.arrays.array import array, as_shape
from treadle.arrays.memory import LONGEST_AXIS
from treadle.backend.toolchain import Processor, host_processor
from treadle.compiler.definitions import REQUIRED
from treadle.devices import CPU, Device, get_device
from treadle.errors import LaunchError
from treadle.runtime.kernel import Kernel
from treadle.types.patterns import is_generic
from treadle.types.structs import type_of

MOST_LAUNCH_AXES = 4
MOST_LAUNCH_THREADS = 2**60
SMALL_ARRAY_BYTES = 2**31


def launch(
    kernel: Kernel,
    dim: int | Sequence[int],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    device: Device | str | None = None,
) -> None:
    """Run `kernel` once for each index in `dim`, with `inputs` and then `outputs` as its arguments.

    Raises `KernelError` for the first fault, such as a bad index; the arrays that it writes are then incomplete.
    """
    get_device(device)
    launch_on(host_processor(), kernel, dim, [*inputs, *outputs])


def launch_on(processor: Processor, kernel: Kernel, dim: int | Sequence[int], arguments: list[Any]) -> None:
    if not isinstance(kernel, Kernel):
        raise LaunchError(f"only a function marked with @kernel can be launched, not {kernel!r}")
    shape = (dim,) if type(dim) is int and 0 <= dim <= LONGEST_AXIS else _launch_shape(dim)
    parameters = kernel._definition.parameters
    if len(arguments) != len(parameters):
        arguments = arguments + [each.default for each in parameters[len(arguments) :] if each.default is not REQUIRED]
        if len(arguments) != len(parameters):
            raise LaunchError(f"{kernel._definition.signature} takes {len(parameters)} arguments, not {len(arguments)}")
    instance = kernel._instance(_argument_types(kernel, arguments) if kernel._generic else kernel._annotations)
    fields: list[Any] = []
    arrays: list[array] = []
    for parameter, flatten, argument in zip(parameters, instance.flatteners, arguments, strict=True):
        try:
            flatten(argument, fields, arrays)
        except (TypeError, ValueError) as error:
            raise LaunchError(f"{kernel.key}, argument {parameter.name}: {error}") from None
    strided, small = False, True
    for each in arrays:
        strided |= each._strided
        small &= each._reach < SMALL_ARRAY_BYTES
    native = instance.native(processor, strided, small)
    if 0 in shape:
        return
    for source in native.ambient:
        arrays.append(source.on(CPU))
        fields += arrays[-1]._fields
    rank, repeats = native.rank, 1
    if rank == 0:
        shape = (math.prod(shape),)
    elif len(shape) != rank:
        # As in Warp, an index with no axis is 0, and an axis with no index repeats the threads.
        shape, repeats = (*shape, *[1] * rank)[:rank], math.prod(shape[rank:])
    native.launch(shape, repeats, fields, arrays)


def _launch_shape(dim: Any) -> tuple[int, ...]:
    try:
        shape = as_shape(dim)
    except (TypeError, ValueError):
        raise LaunchError(f"a launch's size is a whole number from 0, or a tuple of them, not {dim!r}") from None
    if len(shape) > MOST_LAUNCH_AXES or max(shape, default=0) > LONGEST_AXIS or math.prod(shape) > MOST_LAUNCH_THREADS:
        raise LaunchError(
            f"a launch may have {MOST_LAUNCH_AXES} axes of {LONGEST_AXIS:,} threads and 2**60 in all, not {shape}"
        )
    return shape


def _argument_types(kernel: Kernel, arguments: Sequence[Any]) -> tuple[Any, ...]:
    types = []
    for parameter, argument in zip(kernel._definition.parameters, arguments, strict=True):
        try:
            types.append(type_of(argument) if is_generic(parameter.annotation) else parameter.annotation)
        except TypeError as error:
            raise LaunchError(f"{kernel.key}, argument {parameter.name}: {error}") from None
    return tuple(types)
