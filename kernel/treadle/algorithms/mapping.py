"""Applying a function to each element of some arrays: `map`, and arithmetic on whole arrays."""

from __future__ import annotations

import builtins
import inspect
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from treadle.base.errors import ArrayError, CompileError
from treadle.frontend.definitions import BUILTINS, Definition, Function, Parameter, define, overloaded
from treadle.frontend.tiles.blocks import DEFAULT_BLOCK_DIM, BlockLayout
from treadle.frontend.tiles.cooperating import Cooperating
from treadle.frontend.values import Composite, Record, assemble, describe
from treadle.ir.builder import Builder, bounded_nesting
from treadle.ir.program import Value
from treadle.ir.source import Site, SourceFile
from treadle.memory.any_array import AnyArray
from treadle.memory.array import array
from treadle.memory.creation import clone, empty
from treadle.memory.devices import Device
from treadle.memory.overlap import share_memory
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import MOST_LAUNCH_AXES, launch
from treadle.types.composites import CompositeBase
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType, type_name
from treadle.types.structs import type_of

_KEPT_KERNELS = 256


class _Input(NamedTuple):
    kind: Any
    repeated: tuple[bool, ...] = ()
    """For each axis of an array, whether its one element serves a longer axis of the result."""


@dataclass(frozen=True)
class _Callee:
    """Equal ones give the same code."""

    key: Hashable
    make: Callable[[], Function] = field(compare=False)


def create_warp_function(func: Callable[..., Any]) -> tuple[Function, None]:
    """A kernel function from a Python function or a lambda, which needs no annotations. There is no module."""
    return overloaded(define(func, untyped=True), None), None


def _key_of(value: Any) -> Hashable | None:
    """None for a thing that may change unseen."""
    if isinstance(value, int | float | CompositeBase):
        return f"{type(value).__name__}{getattr(value, '_items_', value)!r}"
    is_fixed = isinstance(value, Function) or (isinstance(value, type) and hasattr(value, "_shape_"))
    return value if is_fixed or value is math or value is sys.modules["treadle"] else None


def _callee(func: Any) -> _Callee | None:
    """None where the function uses a name whose value cannot be compared with an earlier call's."""
    if getattr(func, "__module__", None) in ("builtins", "math"):
        func = BUILTINS.get(func.__name__, func)
    if isinstance(func, Function):
        return _Callee(func, lambda: func)
    if not inspect.isfunction(func):
        raise TypeError(f"map takes a builtin, a function or a lambda, not {type(func).__name__}")
    outer = inspect.getclosurevars(func)
    names = {**outer.globals, **outer.nonlocals}
    keys = tuple(_key_of(each) for each in (*names.values(), *(func.__defaults__ or ())))
    if None in keys or func.__annotations__:
        return None
    return _Callee((func.__code__, keys), lambda: overloaded(replace(define(func, untyped=True), names=names), None))


def _results(function: Function, kinds: Sequence[Any]) -> tuple[list[Any], bool]:
    """The type of each thing that the function gives, and whether they come as a tuple."""
    scope = Cooperating(Builder(), None)
    scope.divide(BlockLayout.of((1,), DEFAULT_BLOCK_DIM))
    with bounded_nesting(scope.builder):
        operands = [assemble(kind, builtins.map(Value, layout_of(kind).scalars)) for kind in kinds]
        result = scope.settle(scope.call(function, operands, {}))
    parts = result if isinstance(result, tuple) else [result]
    if not parts or not all(isinstance(part, Value | Composite | Record) for part in parts):
        raise ArrayError(f"{function.__name__} gives {describe(result)}, which an array cannot hold")
    return [part.type for part in parts], isinstance(result, tuple)


def _source(inputs: Sequence[_Input], rank: int, output_count: int, is_tuple: bool) -> SourceFile:
    indices = [f"i{axis}" for axis in range(rank)]

    def element(name: str, repeated: Sequence[bool]) -> str:
        own = zip(indices[rank - len(repeated) :], repeated, strict=True)
        return f"{name}[{', '.join('0' if is_one else index for index, is_one in own) or 0}]"

    arguments = [
        element(f"input{at}", each.repeated) if isinstance(each.kind, ArrayType) else f"input{at}"
        for at, each in enumerate(inputs)
    ]
    targets = ", ".join(element(f"output{at}", [False] * rank) for at in range(output_count)) + "," * is_tuple
    lines, indent = ["def map():", f"    {', '.join(indices[:MOST_LAUNCH_AXES]) or '_'} = tid()"], "    "
    for axis in range(MOST_LAUNCH_AXES, rank):
        lines.append(f"{indent}for i{axis} in range(output0.shape[{axis}]):")
        indent += "    "
    lines.append(f"{indent}{targets} = function({', '.join(arguments)})")
    return SourceFile("<map>", [line + "\n" for line in lines])


@lru_cache(maxsize=_KEPT_KERNELS)
def _kernel_for(callee: _Callee, inputs: tuple[_Input, ...], rank: int) -> tuple[Kernel, list[Any], bool]:
    """A kernel that is generic in its outputs, which may be of any form; their elements' types; and `is_tuple`."""
    function = callee.make()
    for reading in _readings(inputs):
        try:
            elements = [each.kind.dtype if isinstance(each.kind, ArrayType) else each.kind for each in reading]
            results, is_tuple = _results(function, elements)
            break
        except CompileError as error:
            failure = error
    else:
        raise failure
    source = _source(reading, rank, len(results), is_tuple)
    parameters = [Parameter(f"input{at}", each.kind) for at, each in enumerate(reading)]
    parameters += [Parameter(f"output{at}", Any) for at in range(len(results))]
    site = Site(source, source.tree.body[0])
    definition = Definition(f"map_{function.__name__}", parameters, None, {"function": function}, lambda: site)
    return Kernel(definition), results, is_tuple


def _readings(inputs: Sequence[_Input]) -> list[list[_Input]]:
    """Python's numbers have their default types if that works, and otherwise that of the arrays' numbers."""
    scalars = (getattr(each.kind.dtype, "_scalar_", None) for each in inputs if isinstance(each.kind, ArrayType))

    def typed(each: _Input, scalar: Any) -> _Input:
        if each.kind not in (int, float):
            return each
        adapts = scalar is not None and scalar._kind_ in ("iuf" if each.kind is int else "f")
        return _Input(scalar if adapts else type_of(each.kind()))

    return [[typed(each, scalar) for each in inputs] for scalar in dict.fromkeys([None, *scalars])]


def _described(value: Any, shape: tuple[int, ...]) -> _Input:
    if not isinstance(value, AnyArray):
        return _Input(type(value) if type(value) in (int, float) else type_of(value))
    sizes = zip(value.shape, shape[len(shape) - value.ndim :], strict=True)
    return _Input(value._array_type_, tuple(own != wanted for own, wanted in sizes))


def _apart_from(outputs: Sequence[AnyArray], value: Any) -> Any:
    """An input, or a copy of it if one thread's store could change what another is yet to read."""
    if not isinstance(value, AnyArray):
        return value
    for output in outputs:
        if isinstance(value, array) and isinstance(output, array):
            overlaps = value._fields != output._fields and share_memory(value, output)
        else:
            overlaps = any(share_memory(a, b) for a in _memory_of(value) for b in _memory_of(output))
        if overlaps:
            return clone(value)
    return value


def _memory_of(values: Any) -> list[array]:
    parts = [values] if isinstance(values, array) else values._plain_parts()[:1]
    return [each for part in parts for each in (part, *part._held_arrays())]


def _checked_outputs(out: Any, results: Sequence[Any], shape: tuple[int, ...]) -> list[AnyArray]:
    outputs = list(out) if isinstance(out, list | tuple) else [out]
    if len(outputs) != len(results):
        raise ArrayError(f"the function gives {len(results)} values, so out needs as many arrays, not {len(outputs)}")
    for output, kind in zip(outputs, results, strict=True):
        if not isinstance(output, AnyArray) or output.dtype is not kind or output.shape != shape:
            raise ArrayError(f"out needs an array of {type_name(kind)} with shape {shape}, not {output!r}")
    return outputs


def map(
    func: Callable[..., Any],
    *inputs: Any,
    out: AnyArray | Sequence[AnyArray] | None = None,
    return_kernel: bool = False,
    block_dim: int | None = None,
    device: Device | str | None = None,
) -> Any:
    """An array of `func` applied to the elements of `inputs`, or a list of arrays if it gives a tuple.

    Arrays are broadcast by NumPy's rule, and any other input is the same for all. With `return_kernel` nothing runs,
    and the result is the kernel, which takes the inputs and then the outputs.
    """
    arrays = [each for each in inputs if isinstance(each, AnyArray)]
    if not arrays:
        raise ArrayError("map needs at least one array among its inputs")
    if any(each.ndim != len(each.shape) for each in arrays):
        raise ArrayError("map cannot take an array of arrays")
    try:
        shape = np.broadcast_shapes(*(each.shape for each in arrays))
    except ValueError:
        raise ArrayError(f"the shapes {' and '.join(str(each.shape) for each in arrays)} do not broadcast") from None
    described, callee = tuple(_described(each, shape) for each in inputs), _callee(func)
    if callee is None:
        callee = _Callee(None, lambda: create_warp_function(func)[0])
    kernel, results, is_tuple = (_kernel_for if callee.key else _kernel_for.__wrapped__)(callee, described, len(shape))
    if return_kernel:
        return kernel
    device = device or arrays[0].device
    if out is None:
        wanted = any(each.requires_grad for each in arrays)
        floats = [any(scalar._kind_ == "f" for scalar in layout_of(kind).scalars) for kind in results]
        made = zip(results, floats, strict=True)
        outputs: list[Any] = [empty(shape, kind, device=device, requires_grad=wanted and real) for kind, real in made]
    else:
        outputs = _checked_outputs(out, results, shape)
        inputs = tuple(_apart_from(outputs, each) for each in inputs)
        if tuple(_described(each, shape) for each in inputs) != described:  # A copy is a plain array.
            return map(func, *inputs, out=out, block_dim=block_dim, device=device)
    launch(kernel, shape[:MOST_LAUNCH_AXES] or 1, inputs, outputs, device=device, block_dim=block_dim)
    return outputs if is_tuple else outputs[0]


def apply_operator(name: str, operands: Sequence[Any], out: AnyArray | None) -> Any:
    """An operator with an array on at least one side. One with a NumPy array is left to NumPy."""
    if not all(isinstance(each, AnyArray | CompositeBase | int | float | complex | np.number) for each in operands):
        return NotImplemented
    return map(BUILTINS[name], *(x.item() if isinstance(x, np.number) else x for x in operands), out=out)
