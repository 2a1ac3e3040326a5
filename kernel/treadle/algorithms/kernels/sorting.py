"""Sorting, and finding runs."""

from collections.abc import Iterable
from typing import Any

from treadle.algorithms.kernels.sums import scan
from treadle.algorithms.kernels.unchecked import _peek, _poke
from treadle.base.recording import paused
from treadle.builtins.library import tid
from treadle.frontend.definitions import builtin
from treadle.memory.array import array, array2d
from treadle.memory.creation import clone, empty
from treadle.runtime.kernel import kernel
from treadle.runtime.launch import launch
from treadle.types.composites import shaped
from treadle.types.scalars import int32, uint8, uint16, uint32, uint64

DIGIT_BITS = 8
SORT_BLOCK = 4096
GPU_SORT_BLOCK = 128  # A GPU needs thousands of threads.
MOST_SORTED_ALONE = 2**13
"""On the CPU, launches for each pass would cost more than sharing the work saves."""
_UNSIGNED = {8: uint8, 16: uint16, 32: uint32, 64: uint64}


@builtin
def _digit(key: Any, digits: Any):
    """Flipping the sign bit, and the rest of a negative float, puts keys in the order of their bits."""
    sign, negative_flip, top, shift, mask = digits
    flip = sign | (negative_flip & -(key >> top))  # A choice would become a branch, and be guessed wrong.
    return int(((key ^ flip) >> shift) & mask)


@builtin
def _count(keys: array[Any], digits: Any, start: int, end: int, counts: array[int], first_counter: int):
    for at in range(start, end):
        counter = first_counter + _digit(_peek(keys, at), digits)
        _poke(counts, counter, _peek(counts, counter) + 1)


@builtin
def _move(keys: array[Any], values: array[Any], digits: Any, span: Any, places: array[int], first_counter: int):
    """The pairs from `start` to `end` go to their places among the `count` from `target`."""
    start, end, target, count = span
    for at in range(start, end):
        key = _peek(keys, at)
        counter = first_counter + _digit(key, digits)
        place = _peek(places, counter)
        if 0 <= place < count:  # The keys may have been changed since they were counted.
            _poke(places, counter, place + 1)
            _poke(keys, target + place, key)
            _poke(values, target + place, _peek(values, at))


@kernel(repeatable=False)
def _count_digits(keys: array[Any], digits: Any, width: int, span: int, source: int, count: int, counts: array[int]):
    block, _ = tid()
    start = source + block * span
    _count(keys, digits, start, start + min(span, count - block * span), counts, block << width)


@kernel(repeatable=False)
def _move_pairs(
    keys: array[Any],
    values: array[Any],
    digits: Any,
    width: int,
    span: int,
    source: int,
    count: int,
    places: array[int],
):
    block, _ = tid()
    start = source + block * span
    end = start + min(span, count - block * span)
    _move(keys, values, digits, (start, end, count - source, count), places, block << width)


@kernel(repeatable=False)
def _sort_short_rows(
    keys: array2d[Any], values: array2d[Any], digits: Any, width: int, stop: int, count: int, places: array[int]
):
    """A thread makes all the passes over its row, from the shift in `digits` to bit `stop`."""
    row, _ = tid()
    counters, source, now = row << width, 0, digits
    for shift in range(int(digits[3]), stop, width):
        now[3], now[4] = keys.dtype(shift), keys.dtype((1 << min(width, stop - shift)) - 1)
        for counter in range(counters, counters + (1 << width)):
            places[counter] = 0
        _count(keys[row], now, source, source + count, places, counters)
        total = 0
        for counter in range(counters, counters + (1 << width)):
            places[counter], total = total, total + places[counter]
        _move(keys[row], values[row], now, (source, source + count, count - source, count), places, counters)
        source = count - source
    for at in range(source):
        keys[row, at], values[row, at] = keys[row, source + at], values[row, source + at]


def sort_rows(keys: array, values: array, count: int, sorted_bits: range) -> None:
    """A stable sort of the first `count` pairs of each row, which moves them to the next `count` places and back."""
    bits, kind, device = keys.dtype._bits_, keys.dtype._kind_, keys.device
    unsigned, sign = _UNSIGNED[bits], 0 if kind == "u" else 1 << bits - 1
    flips, keys = (sign, (1 << bits) - 1 if kind == "f" else sign, bits - 1), keys.view(unsigned)
    passes = -(-len(sorted_bits) // DIGIT_BITS)
    width, span = -(-len(sorted_bits) // passes), SORT_BLOCK if device.is_cpu else GPU_SORT_BLOCK

    def digits_at(shift: int) -> Any:
        return shaped((5,), unsigned)(*flips, shift, (1 << min(width, sorted_bits.stop - shift)) - 1)

    if count <= (MOST_SORTED_ALONE if device.is_cpu else span):
        places = empty(len(keys) << width, int32, device)
        arguments = [keys, values, digits_at(sorted_bits.start), width, sorted_bits.stop, count, places]
        launch(_sort_short_rows, (len(keys), 1), arguments, device=device)
        return
    for row_keys, row_values in zip(keys, values, strict=True):
        _sort_in_blocks(row_keys, row_values, count, map(digits_at, sorted_bits[::width]), width, span)


def _sort_in_blocks(keys: array, values: array, count: int, passes: Iterable[Any], width: int, span: int) -> None:
    blocks, source, device = -(-count // span), 0, keys.device
    # Each thread's counters lie together, but they are summed digit by digit.
    places, sums = (empty(blocks << width, int32, device) for _ in range(2))
    by_block, by_digit = places.reshape(blocks, -1), sums.reshape(-1, blocks).transpose()
    for digits in passes:
        places.zero_()
        launch(_count_digits, (blocks, 1), [keys, digits, width, span, source, count, places], device=device)
        by_digit.assign(by_block)
        scan(sums, sums, False)
        by_block.assign(by_digit)
        launch(_move_pairs, (blocks, 1), [keys, values, digits, width, span, source, count, places], device=device)
        source = count - source
    if source:
        for each in (keys, values):
            each[:count].assign(each[count : 2 * count])


@kernel
def _number_keys(keys: array[Any], copies: array[Any], order: array[int]):
    i = tid()
    copies[i], order[i] = keys[i], i


@kernel
def _gather(unsorted: array[Any], order: array[int], target: array[Any]):
    i = tid()
    target[i] = unsorted[order[i]]


def sort_by_gathering(keys: array, values: array, sorted_bits: range) -> None:
    """Find the order, and then move each element once, in steps that have a gradient."""
    count, device = len(keys), keys.device
    with paused():
        copies, order = empty((1, 2 * count), keys.dtype, device), empty((1, 2 * count), int32, device)
        launch(_number_keys, count, [keys, copies[0], order[0]], device=device)
        sort_rows(copies, order, count, sorted_bits)
    for target, unsorted in ((values, clone(values)), (keys, clone(keys))):
        launch(_gather, count, [unsorted, order[0, :count], target], device=device)


@kernel
def _mark_starts(values: array[Any], marks: array[int]):
    i = tid()
    marks[i] = int(i == 0 or values[i] != values[max(i - 1, 0)])


@kernel(repeatable=False)
def _gather_starts(values: array[Any], runs_so_far: array[int], run_values: array[Any], starts: array[int]):
    i = tid()
    run = runs_so_far[i] - 1
    if i == 0 or runs_so_far[max(i - 1, 0)] == run:
        run_values[run] = values[i]
        starts[run] = i


@kernel(repeatable=False)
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
