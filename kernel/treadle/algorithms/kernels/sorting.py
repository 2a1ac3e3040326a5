"""Sorting, and finding runs."""

import itertools
from collections.abc import Iterable
from typing import Any

from treadle.algorithms.kernels.sums import scan
from treadle.algorithms.kernels.unchecked import _peek, _poke, _row
from treadle.base.recording import paused
from treadle.builtins.library import tid, where
from treadle.frontend.definitions import builtin
from treadle.memory.array import array, array2d, array3d
from treadle.memory.creation import clone, empty
from treadle.runtime.kernel import kernel
from treadle.runtime.launch import launch
from treadle.types.composites import shaped
from treadle.types.scalars import UNSIGNED_OF_WIDTH, int32, uint32

DIGIT_BITS, LONG_DIGIT_BITS = 8, 11
MOST_SORTED_ALONE = 2**13
"""Up to this, launches for each pass would cost more than sharing the work saves. It is also a block's least size."""
MOST_BLOCKS = 256
COUNTERS_APART = 16
"""Between those of two blocks, so that they share neither a line of the cache nor a set."""
MOST_MERGED_RUNS = 16


@builtin
def _sorted_bits(key: Any, digits: Any):
    """Flipping the sign bit, and the rest of a negative float, puts keys in the order of their bits."""
    sign, negative_flip, top, shift, mask = digits
    flip = sign | (negative_flip & -(key >> top))  # A choice would become a branch, and be guessed wrong.
    return ((key ^ flip) >> shift) & mask


@builtin
def _count(keys: array[Any], digits: Any, start: int, end: int, counts: array[int]):
    for digit in range(len(counts)):
        _poke(counts, digit, 0)
    for at in range(start, end):
        digit = int(_sorted_bits(_peek(keys, at), digits))
        _poke(counts, digit, _peek(counts, digit) + 1)


@builtin
def _move(keys: array[Any], values: array[Any], digits: Any, span: Any, places: array[int]):
    """The pairs from `start` to `end` go to their places among the `count` from `target`."""
    start, end, target, count = span
    for at in range(start, end):
        key = _peek(keys, at)
        digit = int(_sorted_bits(key, digits))
        place = _peek(places, digit)
        if uint32(place) < uint32(count):  # The keys may have been changed since they were counted.
            _poke(places, digit, place + 1)
            _poke(keys, target + place, key)
            _poke(values, target + place, _peek(values, at))


@kernel(repeatable=False)
def _count_digits(keys: array2d[Any], digits: Any, span: int, source: int, count: int, counts: array3d[int]):
    row, block, _ = tid()
    start = source + block * span
    _count(_row(keys[row]), digits, start, start + min(span, count - block * span), _row(counts[row, block]))


@kernel(repeatable=False)
def _place_digits(counts: array3d[int]):
    """Turn each count into the first place of those pairs."""
    row, _ = tid()
    total = 0
    for digit in range(counts.shape[2]):
        for block in range(counts.shape[1]):
            counts[row, block, digit], total = total, total + counts[row, block, digit]


@kernel(repeatable=False)
def _move_pairs(
    keys: array2d[Any], values: array2d[Any], digits: Any, span: int, source: int, count: int, places: array3d[int]
):
    row, block, _ = tid()
    start = source + block * span
    end = start + min(span, count - block * span)
    _move(_row(keys[row]), _row(values[row]), digits, (start, end, count - source, count), _row(places[row, block]))


@kernel(repeatable=False)
def _sort_short_rows(
    keys: array2d[Any], values: array2d[Any], digits: Any, width: int, stop: int, count: int, counts: array2d[int]
):
    """A thread makes all the passes over its row, from the shift in `digits` to bit `stop`."""
    row, _ = tid()
    own_keys, own_values, places, source, now = _row(keys[row]), _row(values[row]), _row(counts[row]), 0, digits
    for shift in range(int(digits[3]), stop, width):
        now[3], now[4] = keys.dtype(shift), keys.dtype((1 << min(width, stop - shift)) - 1)
        _count(own_keys, now, source, source + count, places)
        total = 0
        for digit in range(len(places)):
            places[digit], total = total, total + places[digit]
        _move(own_keys, own_values, now, (source, source + count, count - source, count), places)
        source = count - source
    for at in range(source):
        keys[row, at], values[row, at] = keys[row, source + at], values[row, source + at]


@kernel(repeatable=False)
def _merge_runs(keys: array2d[Any], values: array2d[Any], digits: Any, length: int, ways: int, source: int, count: int):
    """Merge each `ways` sorted runs of this `length`. A pair's thread counts those in each run that go before it."""
    row, i = tid()
    key, own_run = keys[row, source + i], i // length
    own_bits, first_run = _sorted_bits(key, digits), own_run - own_run % ways
    place = first_run * length + i % length
    for run in range(first_run, min(first_run + ways, (count - 1) // length + 1)):
        start = source + run * length
        low, left = start, where(run == own_run, 0, min(length, count - run * length))
        while left > 0:
            half = left >> 1
            other = _sorted_bits(keys[row, low + half], digits)
            is_before = (other < own_bits) | ((other == own_bits) & (run < own_run))
            low, left = where(is_before, low + half + 1, low), where(is_before, left - half - 1, half)
        place += low - start
    keys[row, count - source + place], values[row, count - source + place] = key, values[row, source + i]


def sort_rows(keys: array, values: array, count: int, sorted_bits: range) -> None:
    """A stable sort of the first `count` pairs of each row, which moves them to the next `count` places and back."""
    bits, kind, device = keys.dtype._bits_, keys.dtype._kind_, keys.device
    unsigned, sign = UNSIGNED_OF_WIDTH[bits], 0 if kind == "u" else 1 << bits - 1
    flips, keys = (sign, (1 << bits) - 1 if kind == "f" else sign, bits - 1), keys.view(unsigned)
    passes = -(-len(sorted_bits) // (DIGIT_BITS if count <= MOST_SORTED_ALONE else LONG_DIGIT_BITS))
    width = -(-len(sorted_bits) // passes) if device.is_cpu else len(sorted_bits)

    def digits_at(shift: int) -> Any:
        return shaped((5,), unsigned)(*flips, shift, (1 << min(width, sorted_bits.stop - shift)) - 1)

    if not device.is_cpu:
        _sort_by_merging(keys, values, count, digits_at(sorted_bits.start))
    elif count <= MOST_SORTED_ALONE:
        places = empty((len(keys), 1 << width), int32, device)
        arguments = [keys, values, digits_at(sorted_bits.start), width, sorted_bits.stop, count, places]
        launch(_sort_short_rows, (len(keys), 1), arguments, device=device)
    else:
        _sort_in_blocks(keys, values, count, map(digits_at, sorted_bits[::width]), width)


def _sort_in_blocks(keys: array, values: array, count: int, passes: Iterable[Any], width: int) -> None:
    span, rows, source, device = max(MOST_SORTED_ALONE, -(-count // MOST_BLOCKS)), len(keys), 0, keys.device
    blocks = -(-count // span)
    places = empty((rows, blocks, (1 << width) + COUNTERS_APART), int32, device)
    for digits in passes:
        launch(_count_digits, (rows, blocks, 1), [keys, digits, span, source, count, places], device=device)
        launch(_place_digits, (rows, 1), [places], device=device)
        launch(_move_pairs, (rows, blocks, 1), [keys, values, digits, span, source, count, places], device=device)
        source = count - source
    if source:
        for each in (keys, values):
            each[:, :count].assign(each[:, count : 2 * count])


def _sort_by_merging(keys: array, values: array, count: int, digits: Any) -> None:
    """More work than counting digits, but with a thread for each pair and only a few launches, as suits a GPU."""
    passes = next(even for even in itertools.count(0, 2) if MOST_MERGED_RUNS**even >= count)
    ways = next(each for each in itertools.count(1) if each**passes >= count)
    for done in range(passes):
        arguments = [keys, values, digits, min(ways**done, count), ways, count * (done % 2), count]
        launch(_merge_runs, (len(keys), count), arguments, device=keys.device)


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
