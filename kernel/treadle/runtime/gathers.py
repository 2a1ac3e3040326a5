"""The lines of a kernel that a host points out: loads and stores that are made lane by lane, and indirect stores."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from treadle.base.errors import Span
from treadle.codegen.addresses import may_be_consecutive
from treadle.codegen.uniformity import Spreads
from treadle.ir import program as ir
from treadle.ir.codes import Code
from treadle.ir.effects import indirect_store
from treadle.ir.splicing import with_calls_expanded
from treadle.runtime.kernel import Kernel, _likely_shape

_ANY_WIDTH = 4


class Gather(NamedTuple):
    """A `gather` from an array, or a `scatter` to it."""

    kind: str
    array: str
    span: Span


def find_gathers(kernel: Kernel, argument_types: Sequence[Any], block_dim: int | None = None) -> list[Gather]:
    """One for each line, array and kind, in the order of lines. An index that is tested at run time is left out."""
    program = kernel._instance(tuple(argument_types)).for_launch(_likely_shape(block_dim), block_dim).lowered().program
    program = with_calls_expanded(program)
    spreads = Spreads(program, _ANY_WIDTH)
    lanes: Any = SimpleNamespace(spreads=spreads, is_wide=lambda value: bool(spreads[value]))
    found: dict[tuple[int, str, str], Gather] = {}
    for op in ir.walk(program.body):
        if op.code not in (Code.LOAD, Code.STORE) or op.site is None:
            continue
        axes = ir.axes_of(op)
        differs = any(spreads[value] for value in (op.args[0], *(axis.position for axis in axes)))
        if differs and not (axes and may_be_consecutive(lanes, op)):
            gather = Gather("gather" if op.code is Code.LOAD else "scatter", op.access.array, op.site.span)
            found.setdefault((gather.span.line, gather.array, gather.kind), gather)
    return [found[key] for key in sorted(found)]


def find_indirect_store(kernel: Kernel, argument_types: Sequence[Any]) -> ir.Op | None:
    """A store to memory whose address was itself read from memory, as a volume's is."""
    instance = kernel._instance(tuple(argument_types))
    if not instance.facts().writes_indirectly:
        return None
    return indirect_store(instance.for_launch((1,), None).lowered().program)
