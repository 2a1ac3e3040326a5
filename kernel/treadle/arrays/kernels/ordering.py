"""Sorting, and finding runs."""

from typing import Any

from treadle.arrays.array import array
from treadle.arrays.creation import empty
from treadle.arrays.kernels.sums import scan
from treadle.arrays.kernels.unchecked import _peek, _poke
from treadle.compiler.definitions import builtin
from treadle.library.api import tid
from treadle.runtime.kernel import kernel
from treadle.runtime.launch import launch
from treadle.types.composites import shaped
from treadle.types.scalars import int32, uint8, uint16, uint32, uint64

DIGIT_BITS = 8
SORT_BLOCK = 4096
GPU_SORT_BLOCK = 128  # A GPU needs thousands of threads.
_UNSIGNED = {8: uint8, 16: uint16, 32: uint32, 64: uint64}


@builtin
def _digit(key: Any, digits: Any):
    """Flipping the sign bit, and the rest of a negative float, puts keys in the order of their bits."""
    sign, negative_flip, top, shift, mask = digits
    flip = sign | (negative_flip & -(key >> top))  # A choice would become a branch, and be guessed wrong.
    return int(((key ^ flip) >> shift) & mask)


@kernel
def _count_digits(keys: array[Any], digits: Any, width: int, span: int, counts: array[int]):
    block, _ = tid()
    start = block * span
    for at in range(start, start + min(span, len(keys) - start)):
        counter = (block << width) + _digit(_peek(keys, at), digits)
        _poke(counts, counter, _peek(counts, counter) + 1)


@kernel
def _move_pairs(
    keys: array[Any],
    values: array[Any],
    digits: Any,
    width: int,
    span: int,
    places: array[int],
    moved_keys: array[Any],
    moved_values: array[Any],
):
    block, _ = tid()
    start = block * span
    for at in range(start, start + min(span, len(keys) - start)):
        key = _peek(keys, at)
        counter = (block << width) + _digit(key, digits)
        place = _peek(places, counter)
        if 0 <= place < len(keys):  # The keys may have been changed since they were counted.
            _poke(places, counter, place + 1)
            _poke(moved_keys, place, key)
            _poke(moved_values, place, _peek(values, at))


def sort_pairs(keys: array, values: array, count: int, sorted_bits: range) -> None:
    """A stable sort of the first `count` pairs, which moves them to the next `count` places and back."""
    bits, kind, device = keys.dtype._bits_, keys.dtype._kind_, keys.device
    unsigned, sign = _UNSIGNED[bits], 0 if kind == "u" else 1 << bits - 1
    flips = sign, (1 << bits) - 1 if kind == "f" else sign, bits - 1
    keys = keys.view(unsigned)
    here, there = ([keys[start : start + count], values[start : start + count]] for start in (0, count))
    passes = -(-len(sorted_bits) // DIGIT_BITS)
    width, span = -(-len(sorted_bits) // passes), SORT_BLOCK if device.is_cpu else GPU_SORT_BLOCK
    blocks, shifts = -(-count // span), sorted_bits[::width]
    # Each thread's counters lie together, but they are summed digit by digit.
    places, sums = (empty(blocks << width, int32, device) for _ in range(2))
    by_block, by_digit = places.reshape(blocks, -1), sums.reshape(-1, blocks).transpose()
    for shift in shifts:
        digits = shaped((5,), unsigned)(*flips, shift, (1 << min(width, sorted_bits.stop - shift)) - 1)
        places.zero_()
        launch(_count_digits, (blocks, 1), [here[0], digits, width, span, places], device=device)
        if blocks == 1:
            scan(places, places, False)
        else:
            by_digit.assign(by_block)
            scan(sums, sums, False)
            by_block.assign(by_digit)
        launch(_move_pairs, (blocks, 1), [*here, digits, width, span, places, *there], device=device)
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
