"""Subscripts of arrays in kernels: slices, and the way through indexed and bucketed arrays to a plain one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from treadle.frontend.scope import Scope
from treadle.frontend.values import Array, Gathered, Operand, Static, assemble, describe, flatten
from treadle.ir.codes import Code
from treadle.ir.program import Access, Axis, Block, Value
from treadle.types.annotations import canonical
from treadle.types.layout import held_arrays, layout_of
from treadle.types.patterns import ArrayType, is_generic
from treadle.types.scalars import int32, int64, uint64

Pick = Value | slice
"""An index, or a slice whose bounds are int64 values or None."""


def narrowed(array: Array, picks: Sequence[Value]) -> Array:
    """A plain array with its first axes chosen."""
    rest = slice(len(picks), None)
    return replace(
        array,
        type=replace(array.type, ndim=len(array.shape) - len(picks)),
        leading=[*array.leading, *map(Axis, picks, array.shape, array.strides)],
        strides=array.strides[rest],
        shape=array.shape[rest],
    )


def _load(scope: Scope, array: Array, index: Value) -> Sequence[Value]:
    layout, axis = layout_of(array.type.dtype), Axis(index, array.shape[0], array.strides[0])
    access = Access(array.name, 1, 1, layout.offsets, True)
    return scope.builder.memory(Code.LOAD, access, array.data, [axis], (), layout.scalars)


def _within(scope: Scope, index: Value, extent: Value, name: str) -> Value:
    """A checked index as an int32 from 0."""
    builder, apply = scope.builder, scope.builder.apply
    zero, size = builder.constant(0, index.type), builder.cast(extent, index.type)
    wrapped = apply(Code.SELECT, apply(Code.LT, index, zero), apply(Code.ADD, index, size), index)
    inside = apply(Code.AND, apply(Code.LE, zero, wrapped), apply(Code.LT, wrapped, size))
    builder.check(inside, f"index {{}} is out of range for {name}, which has {{}} elements on that axis", index, extent)
    return builder.cast(wrapped, int32)


def _looked_up(scope: Scope, indices: Array, index: Value) -> Value:
    """An axis with no indices is whole."""
    listed = scope.builder.apply(Code.NE, indices.shape[0], scope.builder.constant(0, int32))
    found = scope.choose(listed, lambda: _load(scope, indices, index)[0], lambda: index)
    assert isinstance(found, Value)
    return found


def through_indices(scope: Scope, array: Gathered, picks: Sequence[Value]) -> Array:
    """An indexed array with its first axes chosen. With all chosen, it is a plain one."""
    data, *indices = array.parts.values()
    found = [
        _looked_up(scope, listed, _within(scope, pick, extent, array.name))
        for listed, pick, extent in zip(indices, picks, array.shape, strict=False)
    ]
    data, count = narrowed(data, found), len(picks)
    if count == len(indices):
        return data
    parts = dict(zip(array.parts, [data, *indices[count:]], strict=False))
    return replace(array, type=replace(array.type, ndim=len(data.shape)), shape=array.shape[count:], parts=parts)


def through_buckets(scope: Scope, array: Gathered, index: Value) -> Array:
    """An element of a bucketed array as a view of no dimensions, or a row of an array of arrays."""
    builder, table, starts = scope.builder, array.parts["buckets"], array.parts["starts"]
    index, is_flat = _within(scope, index, array.shape[0], array.name), len(array.shape) == 1
    if "indices0" in array.parts:
        total = _load(scope, starts, table.shape[0])[0] if is_flat else table.shape[0]
        index = _within(scope, _load(scope, array.parts["indices0"], index)[0], total, f"the data of {array.name}")
    number = _bucket_of(scope, starts, table.shape[0], index) if is_flat else index
    kind = ArrayType(array.type.dtype, traits=array.type.traits)
    bucket = assemble(kind, iter(_load(scope, table, number)), array.name, array.read_only)
    assert isinstance(bucket, Array)
    return narrowed(bucket, [builder.apply(Code.SUB, index, _load(scope, starts, number)[0])]) if is_flat else bucket


def _bucket_of(scope: Scope, starts: Array, count: Value, index: Value) -> Value:
    """The last bucket that starts at or before `index`. Every thread takes the same number of steps."""
    builder, apply = scope.builder, scope.builder.apply
    low, span, one = Value(int32), Value(int32), builder.constant(1, int32)
    body = Block([low, span])
    with builder.inside(body):
        half = apply(Code.SHR, span, one)
        middle, left = apply(Code.ADD, low, half), apply(Code.SUB, span, half)
        reached = apply(Code.LE, _load(scope, starts, middle)[0], index)
        body.yields = [apply(Code.LT, one, left), apply(Code.SELECT, reached, middle, low), left]
    return builder.loop([builder.constant(0, int32), count], body)[0]


def _span(scope: Scope, pick: slice, extent: Value) -> tuple[Value, Value, Value]:
    """The first index, the count and the step of a slice, by Python's rules."""
    builder, apply = scope.builder, scope.builder.apply
    zero, one, size = builder.constant(0, int64), builder.constant(1, int64), builder.cast(extent, int64)
    step = pick.step or one
    if step.constant == 0:
        scope.fail("a slice cannot have a step of zero", "leave the step out, or use 1")
    builder.check(apply(Code.NE, step, zero), "a slice cannot have a step of zero")
    step = apply(Code.MAX, apply(Code.MIN, step, builder.constant(2**31, int64)), builder.constant(-(2**31), int64))
    backwards = apply(Code.LT, step, zero)
    shift = builder.cast(backwards, int64)
    low, high = apply(Code.NEG, shift), apply(Code.SUB, size, shift)

    def bound(given: Value | None, forwards_default: Value, backwards_default: Value) -> Value:
        if given is None:
            return apply(Code.SELECT, backwards, backwards_default, forwards_default)
        wrapped = apply(Code.SELECT, apply(Code.LT, given, zero), apply(Code.ADD, given, size), given)
        return apply(Code.MIN, apply(Code.MAX, wrapped, low), high)

    start, stop = bound(pick.start, low, high), bound(pick.stop, high, low)
    distance = apply(
        Code.MAX, apply(Code.SELECT, backwards, apply(Code.SUB, start, stop), apply(Code.SUB, stop, start)), zero
    )
    pace = apply(Code.MAX, apply(Code.ABS, step), one)
    count = apply(Code.DIV, apply(Code.ADD, distance, apply(Code.SUB, pace, one)), pace)
    return (
        builder.cast(apply(Code.SELECT, apply(Code.LT, zero, count), start, zero), int32),
        builder.cast(count, int32),
        step,
    )


def sliced(scope: Scope, array: Array, picks: Sequence[Pick]) -> Array:
    """A view with its own address, so that no pass takes its indices for the whole array's."""
    builder, axes, strides, shape = scope.builder, list(array.leading), [], []
    for pick, extent, stride in zip(picks, array.shape, array.strides, strict=False):
        if isinstance(pick, Value):
            axes.append(Axis(pick, extent, stride))
            continue
        start, count, step = _span(scope, pick, extent)
        axes.append(Axis(start, builder.apply(Code.MAX, extent, builder.constant(1, int32)), stride))
        strides.append(builder.apply(Code.MUL, stride, step))
        shape.append(count)
    data, rest = flatten(builder, replace(array, leading=axes))[0], slice(len(picks), None)
    strides, shape = [*strides, *array.strides[rest]], [*shape, *array.shape[rest]]
    kind = replace(array.type, ndim=len(shape))
    return replace(array, type=kind, data=data, strides=strides, shape=shape, leading=())


def array_from_pointer(scope: Scope, arguments: Sequence[Operand], named: Mapping[str, Operand]) -> Array:
    """`array(ptr=, shape=, dtype=)` in a kernel. Nothing can check the address, so the code must be trusted."""
    builder = scope.builder
    given = {**dict(zip(("ptr", "shape", "dtype"), arguments, strict=False)), **named}
    if given.keys() != {"ptr", "shape", "dtype"} or len(arguments) + len(named) != 3:
        scope.fail("in a kernel, array takes ptr, shape and dtype", "make other arrays in Python, and pass them in")
    dtype: Any = given["dtype"].thing if isinstance(given["dtype"], Static) else None
    if not isinstance(dtype, type) or not (hasattr(dtype, "_shape_") or dtype in (bool, int, float)):
        scope.fail(f"dtype must be a type, not {describe(given['dtype'])}", "write, for example, dtype=float")
    dtype = canonical(dtype)
    if is_generic(dtype) or held_arrays(dtype):
        scope.fail(f"an array over a pointer cannot hold {dtype.__name__}", "use a type with no arrays in it")
    sizes = given["shape"] if isinstance(given["shape"], tuple) else (given["shape"],)
    extents = [flatten(builder, scope.expect(size, int32, "an array's size"))[0] for size in sizes]
    shape = [builder.apply(Code.MAX, extent, builder.constant(0, int32)) for extent in extents]
    strides = [builder.constant(layout_of(dtype).size, int64)]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.apply(Code.MUL, strides[0], builder.cast(extent, int64)))
    (pointer,) = flatten(builder, scope.expect(given["ptr"], uint64, "ptr"))
    origin = Axis(builder.constant(0, int32), builder.constant(1, int32), strides[-1])
    whole = Array(ArrayType(dtype, len(shape)), pointer, strides, shape, "the array over a pointer", leading=[origin])
    return replace(whole, data=flatten(builder, whole)[0], leading=())
