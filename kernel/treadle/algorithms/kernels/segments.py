"""Sorting within segments, as one sort by a wide key: the start of an element's segment, then its own key."""

from treadle.builtins.library import tid
from treadle.memory.array import array
from treadle.runtime.kernel import kernel
from treadle.types.aliases import vec2ui
from treadle.types.scalars import uint32, uint64


@kernel
def widen_keys(keys: array[uint32], flips: vec2ui, wide: array[uint64]):
    """An element that is in no segment is one of its own. `flips` puts keys of each sign in the order of their bits."""
    i = tid()
    wide[i] = uint64(i) << 32 | uint64(keys[i] ^ flips[int(keys[i] >> 31)])


@kernel(repeatable=False)
def mark_segments(starts: array[int], ends: array[int], count: int, lanes: int, wide: array[uint64]):
    segment, lane = tid()
    start, end = starts[segment], ends[segment]
    assert 0 <= start <= end <= count, "a segment needs 0 <= start <= end <= count"
    for i in range(start + lane, end, lanes):
        wide[i] = uint64(start) << 32 | wide[i] & 0xFFFFFFFF


@kernel
def narrow_keys(wide: array[uint64], flips: vec2ui, keys: array[uint32]):
    i = tid()
    key = uint32(wide[i])
    keys[i] = key ^ flips[1 - int(key >> 31)]
