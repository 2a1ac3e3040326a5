"""Sums, scans, sorting and casts over whole arrays. Each gives the same bits for any number of threads."""

from __future__ import annotations

import math
import operator
from typing import Any

from treadle.algorithms.casting import cast_into
from treadle.base import recording
from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.copying import copy
from treadle.memory.creation import clone, empty, empty_like, zeros
from treadle.memory.devices import Device
from treadle.memory.elements import is_complex
from treadle.memory.number_types import scalars_of
from treadle.memory.overlap import are_same_elements, may_overlap, share_memory
from treadle.runtime.launch import launch
from treadle.types.aliases import vec2ui
from treadle.types.layout import LONGEST_AXIS, layout_of
from treadle.types.patterns import type_name
from treadle.types.scalars import float32, from_stored, int32, uint32, uint64


def _check(name: str, kinds: str, *arrays: array, composites: bool = False) -> None:
    """The arrays are of one device, and of one type whose numbers are of NumPy's `kinds`."""
    _check_together(name, *arrays)
    dtype = arrays[0].dtype
    if any(each.dtype is not dtype for each in arrays):
        raise ArrayError(f"{name} needs arrays of one type, not {' and '.join(type_name(a.dtype) for a in arrays)}")
    if not hasattr(dtype, "_scalar_") or dtype._scalar_._kind_ not in kinds or (dtype._shape_ and not composites):
        wanted = {"f": "floats", "iu": "integers"}.get(kinds, "numbers")
        raise ArrayError(f"{name} takes {wanted}{', or vectors or matrices of them' * composites}: {type_name(dtype)}")


def _check_together(name: str, *arrays: array) -> None:
    for each in arrays:
        if not isinstance(each, array):
            raise ArrayError(f"{name} takes plain arrays, not {type(each).__name__}")
        if each.device is not arrays[0].device:
            raise ArrayError(f"{name} needs its arrays on one device, not {arrays[0].device} and {each.device}")


def _count(name: str, count: int | None, most: int) -> int:
    if count is not None and not 0 <= operator.index(count) <= most:
        raise ArrayError(f"{name} was given a count of {count}, where there are {most} elements")
    return most if count is None else operator.index(count)


def _line(source: array) -> array:
    return source if source.ndim == 1 else source.contiguous().flatten()


def _first(count: int, source: array) -> array:
    line = source if source.ndim == 1 else source.flatten()
    return line if len(line) == count else line._view(0, (count,), line.strides)


def _one_row(line: array) -> array:
    return line._view(0, (1, len(line)), (0, *line.strides))


def _apart(source: array, target: array) -> array:
    """A copy, if writing the target could change it."""
    return clone(source) if may_overlap(source, target) else source


def _check_places(name: str, one: array, other: array, *, may_coincide: bool = False) -> None:
    """Each element of two 1-D arrays, which are both written, has memory of its own."""
    (size, step), (other_size, other_step) = ((layout_of(a.dtype).size, abs(a.strides[0])) for a in (one, other))
    if len(one) > 1 and (step < size or other_step < other_size):
        raise ArrayError(f"{name} cannot write to an array whose elements overlap")
    take_turns = step == other_step > 0 and size <= (other._address - one._address) % step <= step - other_size
    if not take_turns and not (may_coincide and are_same_elements(one, other)) and share_memory(one, other):
        raise ArrayError(f"{name} writes to two arrays, which must not overlap")


def _reduce(name: str, factors: list[array], out: array | None, count: int | None, axis: int | None) -> Any:
    from treadle.algorithms.kernels.sums import column_sums

    first, to_host = factors[0], out is None and axis is None
    if axis is None:
        factors, axis = list(map(_line, factors)), 0
    elif not -first.ndim <= axis < first.ndim:
        raise ArrayError(f"{name} cannot use axis {axis} of an array of shape {first.shape}")
    sizes = factors[0].shape
    axis %= len(sizes)
    count = _count(name, count, sizes[axis])
    shape, dtype = (*sizes[:axis], 1, *sizes[axis + 1 :]), first.dtype._scalar_ if len(factors) == 2 else first.dtype
    if out is None:
        out = empty(shape, dtype, first.device, any(each.requires_grad for each in factors))
    _check_together(name, first, out)
    if out.dtype is not dtype or out.shape != shape:
        raise ArrayError(f"{name} needs an out of type {type_name(dtype)} and shape {shape}, not {out!r}")
    lines, columns = math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :]) * first.dtype._length_
    if out.size and count:
        tables = [scalars_of(each).contiguous().reshape(lines, -1)[:, : count * columns] for each in factors]
        sums = column_sums(tables, columns)
        if dtype is not first.dtype:
            sums = column_sums([sums.reshape(out.size, -1)], 1)
        copy(out, sums.reshape(out.size, *dtype._shape_).view(dtype))
    else:
        out.zero_()
    return from_stored(out.numpy(), dtype._scalar_)[0] if to_host else out


def array_sum(values: array, out: array | None = None, value_count: int | None = None, axis: int | None = None) -> Any:
    """The sum of the first `value_count` elements, as a NumPy value.

    With `out` or `axis` the result is an array, of shape (1,) or with a size of 1 along that axis.
    """
    _check("array_sum", "f", values, composites=True)
    return _reduce("array_sum", [values], out, value_count, axis)


def array_inner(a: array, b: array, out: array | None = None, count: int | None = None, axis: int | None = None) -> Any:
    """The sum of the products of matching components. The result comes as from `array_sum`."""
    _check("array_inner", "f", a, b, composites=True)
    if is_complex(a.dtype):
        raise ArrayError("array_inner takes real numbers, not complex ones")
    if a.size != b.size or (axis is not None and a.shape != b.shape):
        raise ArrayError(f"array_inner needs arrays that match, not of shapes {a.shape} and {b.shape}")
    return _reduce("array_inner", [a, b], out, count, axis)


def array_scan(in_array: array, out_array: array, inclusive: bool = True, temp_storage: array | None = None) -> None:
    """Running sums in row-major order, up to each element or, unless `inclusive`, short of it. It works in place."""
    from treadle.algorithms.kernels.sums import scan

    _check("array_scan", "iuf", in_array, out_array, composites=True)
    if temp_storage is not None:
        _check_together("array_scan", in_array, temp_storage)
        if not temp_storage.is_contiguous:
            raise ArrayError("array_scan's temp_storage must be contiguous")
    if in_array.size != out_array.size:
        raise ArrayError(f"array_scan needs arrays of one size, not {in_array.size} and {out_array.size}")
    source = _line(in_array)
    direct = out_array.ndim == 1 or out_array.is_contiguous
    target = out_array.flatten() if direct else empty_like(source)
    scan(source if are_same_elements(source, target) else _apart(source, target), target, bool(inclusive))
    if not direct:
        copy(out_array, target)


def array_scan_temp_storage_size(count: int, dtype: Any, device: Device | str | None = None) -> int:
    """Always 0: a scan finds its own memory, and does not use its `temp_storage`."""
    _check("array_scan", "iuf", empty(0, dtype, device), composites=True)
    _count("array_scan", count, LONGEST_AXIS)
    return 0


def radix_sort_pairs(keys: array, values: array, count: int, begin_bit: int = 0, end_bit: int | None = None) -> None:
    """Sort the first `count` keys, with their values, keeping equal keys in order.

    Each array needs room for twice `count`: the second half is scratch. Only the bits from `begin_bit` up to
    `end_bit` are compared.
    """
    from treadle.algorithms.kernels.sorting import sort_by_gathering, sort_rows

    _check("radix_sort_pairs", "iuf", keys)
    _check_together("radix_sort_pairs", keys, values)
    if not 0 <= 2 * operator.index(count) <= min(keys.size, values.size):
        raise ArrayError(f"sorting {count} pairs needs room for twice as many, not {min(keys.size, values.size)}")
    end_bit = keys.dtype._bits_ if end_bit is None else end_bit
    if not 0 <= begin_bit <= end_bit <= keys.dtype._bits_:
        raise ArrayError(f"{type_name(keys.dtype)} keys have no bits from {begin_bit} to {end_bit}")
    if count and begin_bit < end_bit:
        count = operator.index(count)
        keys, values = (_first(2 * count, each) for each in (keys, values))
        _check_places("radix_sort_pairs", keys, values, may_coincide=True)
        bits = range(begin_bit, end_bit)
        if recording.state.tape is not None and (keys.requires_grad or values.requires_grad):
            sort_by_gathering(keys[:count], values[:count], bits)
            return
        with recording.paused():
            sort_rows(_one_row(keys), _one_row(values), count, bits)


def segmented_sort_pairs(
    keys: array, values: array, count: int, segment_start_indices: array, segment_end_indices: array | None = None
) -> None:
    """`radix_sort_pairs` of int32 or float32 keys within each of some segments, which must not overlap.

    With no ends, each segment ends where the next starts, and the last start only ends one.
    """
    from treadle.algorithms.kernels.segments import mark_segments, narrow_keys, widen_keys

    starts, ends = segment_start_indices, segment_start_indices if segment_end_indices is None else segment_end_indices
    _check_together("segmented_sort_pairs", keys, values, starts, ends)
    if keys.dtype not in (int32, float32) or values.dtype is not int32:
        raise ArrayError("segmented_sort_pairs takes int32 or float32 keys, and int32 values")
    if any(each.dtype is not int32 or each.shape != (starts.size,) for each in (starts, ends)):
        raise ArrayError("the starts and ends of segments are int32 arrays of one dimension, and of one size")
    if isinstance(count, bool) or not 0 <= 2 * operator.index(count) <= min(keys.size, values.size):
        raise ArrayError(f"sorting {count} pairs needs room for twice as many, not {min(keys.size, values.size)}")
    if segment_end_indices is None:
        starts, ends = starts[:-1], starts[1:]
    if not count or not starts.size:
        return
    count, device = operator.index(count), keys.device
    bits, wide = _first(count, keys).view(uint32), empty(2 * count, uint64, device)
    flips = vec2ui(0x80000000, 0xFFFFFFFF if keys.dtype is float32 else 0x80000000)
    lanes = 1 if device.is_cpu else 32
    with recording.paused():
        launch(widen_keys, count, [bits, flips, wide], device=device)
        launch(mark_segments, (starts.size, lanes), [starts, ends, count, lanes, wide], device=device)
        radix_sort_pairs(wide, values, count, end_bit=32 + count.bit_length())
        launch(narrow_keys, count, [wide, flips, bits], device=device)


def runlength_encode(
    values: array, run_values: array, run_lengths: array, run_count: array | None = None, value_count: int | None = None
) -> int | array:
    """Store the value and the length of each run of equal integers. Gives the number of runs, in `run_count` if any."""
    from treadle.algorithms.kernels.sorting import encode_runs

    _check("runlength_encode", "iu", values, run_values)
    counted = zeros(1, int32, values.device) if run_count is None else run_count
    _check_together("runlength_encode", values, run_lengths, counted)
    count = _count("runlength_encode", value_count, values.size)
    if run_lengths.dtype is not int32 or counted.dtype is not int32 or not counted.size:
        raise ArrayError("runlength_encode stores the lengths and the number of runs in int32 arrays")
    if min(run_values.size, run_lengths.size) < count:
        raise ArrayError(f"runlength_encode needs room for {count} runs, not {min(run_values.size, run_lengths.size)}")
    with recording.paused():
        if count:
            run_values, run_lengths = _first(count, run_values), _first(count, run_lengths)
            _check_places("runlength_encode", run_values, run_lengths)
            encode_runs(_apart(_line(values)[:count], run_values), run_values, run_lengths, counted.flatten())
        else:
            counted.flatten()[:1].zero_()
    return int(counted.numpy()[0]) if run_count is None else run_count


def array_cast(in_array: array, out_array: array, count: int | None = None) -> None:
    """Cast the first `count` elements into `out_array`, number by number in row-major order."""
    _check_together("array_cast", in_array, out_array)
    count = _count("array_cast", count, in_array.size)
    if count < in_array.size and in_array.ndim > 1 and in_array.ndim == out_array.ndim:
        raise ArrayError("array_cast takes a count only for arrays of one dimension; cast a slice instead")
    source = scalars_of(in_array)[: count * in_array.dtype._length_]
    target = scalars_of(out_array)
    if target.size < source.size:
        raise ArrayError(f"array_cast cannot fit {source.size} numbers into {out_array!r}")
    cast_into(target[: source.size], _apart(source, target))
    if target._owner is not out_array._owner:
        copy(out_array, target.reshape(out_array.size, *out_array.dtype._shape_).view(out_array.dtype))
