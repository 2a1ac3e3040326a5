"""A launch whose checks were made once, to be run again with a few of its structs' members changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from treadle.memory.devices import CPU
from treadle.runtime.arguments import Flattener, flattener_for
from treadle.runtime.cpu.kernel import CpuKernel
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import bind, code_for


class Place(NamedTuple):
    """Where a member's scalars start in `fields`, and where it stands in `arrays` if it is one."""

    field: int
    array: int
    flatten: Flattener


class PreparedLaunch:
    """Run it with `code.repeater(shape)(fields, arrays)`, on copies of those lists.

    An array may be replaced only by one on the CPU with the same type, shape and strides.
    """

    def __init__(self, kernel: Kernel, dim: int | Sequence[int], structs: Sequence[Any]) -> None:
        bound = bind(kernel, dim, list(structs), CPU)
        self.code = cast(CpuKernel, code_for(bound))
        self.shape, self.fields, self.arrays = bound.shape, bound.fields, bound.arrays
        fits = max(self.code.rank, 1) == len(self.shape) and 0 not in self.shape
        self.is_plain = fits and not self.code.ambient and bound.instance.blocks is None
        """If not, it needs more than that call."""
        self.places: list[dict[str, Place]] = []
        fields: list[Any] = []
        arrays: list[Any] = []
        for struct in structs:
            self.places.append({})
            for name, kind in struct._members_.items():
                place = self.places[-1][name] = Place(len(fields), len(arrays), flattener_for(kind))
                place.flatten(vars(struct)[name], fields, arrays)
