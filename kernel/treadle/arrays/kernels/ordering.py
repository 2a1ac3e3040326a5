"""Sorting, and finding runs."""

from typing import Any

from treadle.arrays.array import array, array2d
from treadle.arrays.creation import empty
from treadle.arrays.kernels.sums import scan
from treadle.compiler.definitions import func
from treadle.library.api import tid
from treadle.runtime.kernel import kernel
from treadle.runtime.launch import launch
from treadle.types.scalars import int32, uint8, uint16, uint32, uint64

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS
SORT_BLOCK = 2064  # Not a power of two, so that neighbouring threads use different sets of the cache.
GPU_SORT_BLOCK = 128  # A GPU needs thousands of threads.
_UNSIGNED = {8: uint8, 16: uint16, 32: uint32, 64: uint64}


@func
def _digit(key: Any, sign: Any, negative_flip: Any, shift: Any, mask: Any):
    """Flipping the sign bit, and the rest of a negative float, puts keys in the order of their bits."""
    flip = negative_flip if (key & sign) != 0 else sign
    return int(((key ^ flip) >> shift) & mask)


@kernel
def _count_digits(
    keys: array[Any], sign: Any, negative_flip: Any, shift: Any, mask: Any, span: int, counts: array2d[int]
):
    block = tid()
    start = block * span
    for step in range(min(span, keys.shape[0] - start)):
        digit = _digit(keys[start + step], sign, negative_flip, shift, mask)
        counts[digit, block] = counts[digit, block] + 1


@kernel
def _move_pairs(
    keys: array[Any],
    values: array[Any],
    sign: Any,
    negative_flip: Any,
    shift: Any,
    mask: Any,
    span: int,
    places: array2d[int],
    moved_keys: array[Any],
    moved_values: array[Any],
):
    block = tid()
    start = block * span
    for step in range(min(span, keys.shape[0] - start)):
        key = keys[start + step]
        digit = _digit(key, sign, negative_flip, shift, mask)
        place = places[digit, block]
        places[digit, block] = place + 1
        moved_keys[place] = key
        moved_values[place] = values[start + step]


def sort_pairs(keys: array, values: array, count: int, sorted_bits: range) -> None:
    """A stable sort of the first `count` pairs, which moves them to the next `count` places and back."""
    bits, kind, device = keys.dtype._bits_, keys.dtype._kind_, keys.device
    unsigned = _UNSIGNED[bits]
    sign = 0 if kind == "u" else 1 << bits - 1
    flips = [unsigned(sign), unsigned(-1 if kind == "f" else sign)]
    keys = keys.view(unsigned)
    here, there = ([keys[start : start + count], values[start : start + count]] for start in (0, count))
    span = SORT_BLOCK if device.is_cpu else GPU_SORT_BLOCK
    blocks = -(-count // span)
    places = empty((DIGITS, blocks), int32, device)
    flat = places.flatten()
    shifts = sorted_bits[::DIGIT_BITS]
    for shift in shifts:
        digit = [unsigned(shift), unsigned((1 << min(DIGIT_BITS, sorted_bits.stop - shift)) - 1)]
        places.zero_()
        launch(_count_digits, blocks, [here[0], *flips, *digit, span, places], device=device)
        scan(flat, flat, False)
        launch(_move_pairs, blocks, [*here, *flips, *digit, span, places, *there], device=device)
        here, there = there, here
    if len(shifts) % 2:
        for target, source in zip(there, here, strict=True):
            target.assign(source)


@kernel
def _mark_starts(values: array[Any], marks: array[int]):
    i = tid()
    marks[i] = int(i == 0 or values[i] != values[max(i - 1, 0)])


@kernel
def _gather_starts(values: array[Any], runs_so_far: array[int], run_values: array[Any], starts: array[int]):
    i = tid()
    run = runs_so_far[i] - 1
    if i == 0 or runs_so_far[max(i - 1, 0)] == run:
        run_values[run] = values[i]
        starts[run] = i


@kernel
def _measure_runs(runs_so_far: array[int], starts: array[int], run_lengths: array[int], run_count: array[int]):
    run = tid()
    count = runs_so_far[runs_so_far.shape[0] - 1]
    if run < count:
        end = starts[run + 1] if run + 1 < count else runs_so_far.shape[0]
        run_lengths[run] = end - starts[run]
    if run == 0:
        run_count[0] = count


def encode_runs(values: array, run_values: array, run_lengths: array, run_count: array) -> None:
    count, device = values.size, values.device
    runs_so_far, starts = empty(count, int32, device), empty(count, int32, device)
    launch(_mark_starts, count, [values, runs_so_far], device=device)
    scan(runs_so_far, runs_so_far, True)
    launch(_gather_starts, count, [values, runs_so_far, run_values, starts], device=device)
    launch(_measure_runs, count, [runs_so_far, starts, run_lengths, run_count], device=device)
