"""What must hold of a launch's arrays on any device."""

from __future__ import annotations

from collections.abc import Container, Sequence

from treadle.base.errors import LaunchError
from treadle.frontend.lowering import LoweredKernel
from treadle.ir.program import Value
from treadle.memory.array import array
from treadle.memory.held_arrays import guard_launch
from treadle.memory.overlap import may_overlap, share_memory
from treadle.types.layout import held_arrays


class GuardedKernel:
    def __init__(self, lowered: LoweredKernel) -> None:
        effects = lowered.effects
        self.rank, self.ambient = lowered.program.rank, lowered.ambient
        self._bases = [each.data for each in lowered.arrays]
        self._names = [each.name for each in lowered.arrays]
        self._used, self._written = self._numbered(effects.used), self._numbered(effects.written)
        self._updated_in_place = self._numbered(effects.updated_in_place)
        self._writes_held = any(base.op is not None for base in effects.written)
        self._guarded = self._writes_held or any(held_arrays(lowered.arrays[at].type.dtype) for at in self._written)
        pairs = [(at, other) for at in self._numbered(effects.no_alias) for other in self._used if other != at]
        self._kept_apart = [pair for pair in pairs if not set(pair).isdisjoint(self._written)]
        self._is_unusual = bool(self._updated_in_place or self._guarded or self._kept_apart)

    def _numbered(self, bases: Container[Value]) -> list[int]:
        return [at for at, base in enumerate(self._bases) if base in bases]

    def _overlaps_another(self, at: int, arrays: Sequence[array]) -> bool:
        return any(other != at and may_overlap(arrays[at], arrays[other]) for other in self._used)

    def _may_collide(self, repeats: int, arrays: Sequence[array]) -> bool:
        """Whether an element that the compiler took for one thread's own could be another's too.

        A reader counts: under one name the update would have been an ordered atomic, and so it must be under two.
        """
        return repeats > 1 or any(self._overlaps_another(at, arrays) for at in self._updated_in_place)

    def _check(self, arrays: Sequence[array]) -> None:
        for at in self._written:
            if arrays[at]._read_only:
                raise LaunchError(f"the kernel writes to {self._names[at]}, which is a read-only array")
        if not self._is_unusual:
            return
        for at in self._updated_in_place:
            if arrays[at]._overlaps_itself and 0 in arrays[at].strides:
                raise LaunchError(
                    f"the kernel updates each element of {self._names[at]}, but a stride of 0 makes them one"
                )
        if self._guarded:
            guard_launch(arrays[: len(arrays) - len(self.ambient)], self._written, writes_held=self._writes_held)
        for at, other in self._kept_apart:
            if share_memory(arrays[at], arrays[other]):
                raise LaunchError(f"{self._names[at]} is marked no-alias, but shares memory with {self._names[other]}")
