"""What memory the adjoint of a kernel may read, and whether as it was before the launch or after it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from treadle.base.errors import CompileError
from treadle.frontend.lowering import translate
from treadle.ir import program as ir
from treadle.ir.codes import Code
from treadle.ir.effects import origins_of
from treadle.ir.program import Block, Value
from treadle.runtime.kernel import Instance
from treadle.transforms.gradients.analysis import is_held
from treadle.transforms.gradients.blocks import CooperatingWithRules
from treadle.transforms.gradients.custom_rules import FrontEndWithRules, has_users_rules
from treadle.transforms.tiles.lowering import translate_blocks
from treadle.types.layout import layout_of


@dataclass(frozen=True)
class Footprint:
    """Arrays are named by their number among the launch's. Held ones are those that it reaches through memory."""

    read: Sequence[int]
    written: Sequence[int]
    read_afterwards: Sequence[int]
    """The final value of a minimum or a maximum, and what a `func_replay` recalls."""
    keep_gradients: Sequence[int]
    writes_held: bool
    held_extremes: bool
    updates_held: bool
    recalls_held: bool
    tables: Sequence[Any]
    """Those of the kinds of geometry that it uses."""
    constant_ids: frozenset[int]
    loads_ids: bool
    """An array may give it the id of any geometry."""


def footprint_of(instance: Instance) -> Footprint:
    if Footprint not in instance.adjoints:
        instance.adjoints[Footprint] = _find(instance)
    found: Footprint = instance.adjoints[Footprint]
    return found


def _loaded(blocks: Iterable[Block]) -> set[Value]:
    return {
        each for block in blocks for op in ir.walk(block) if op.code is Code.LOAD for each in origins_of(op.args[0])
    }


def _may_be_id(kind: Any) -> bool:
    return bool(kind._bits_ == 64 and kind._kind_ != "f")


def _find(instance: Instance) -> Footprint:
    lowered = instance.lowered()
    effects, program, arrays, tables = lowered.effects, lowered.program, lowered.arrays, lowered.ambient
    count = len(arrays) - len(tables)

    def numbers(bases: set[Value]) -> set[int]:
        return {at for at in range(count) if arrays[at].data in bases}

    read, written, extremes, keep_gradients = map(
        numbers, (effects.read, effects.written, effects.extremes, effects.keep_gradients)
    )
    afterwards, recalled = extremes - read, set[Value]()
    if has_users_rules():  # They may read what the kernel itself does not.
        with suppress(CompileError):  # Going backwards will report it.
            definition, types, blocks = instance.kernel._definition, instance.types, instance.blocks
            program, arrays, tables = (
                translate_blocks(definition, types, blocks, strided=True, front_end=CooperatingWithRules)
                if blocks
                else translate(definition, types, strided=True, front_end=FrontEndWithRules)
            )
            ops = list(ir.walk(program.body))
            recalled = _loaded(op.blocks[0] for op in ops if op.code is Code.REPLAYED)
            afterwards |= (
                numbers(recalled) | numbers(_loaded(op.blocks[1] for op in ops if op.code is Code.CUSTOM)) - read
            )
    values = [x for op in ir.walk(program.body) for x in (*op.args, *(y for each in op.blocks for y in each.yields))]
    return Footprint(
        sorted(read - afterwards),
        sorted(written),
        sorted(afterwards),
        sorted(keep_gradients),
        writes_held=any(map(is_held, effects.written)),
        held_extremes=any(map(is_held, effects.extremes)),
        updates_held=any(map(is_held, effects.read & effects.written)),
        recalls_held=any(map(is_held, recalled)),
        tables=tables,
        constant_ids=frozenset(int(x.constant) for x in values if x.constant is not None and _may_be_id(x.type)),
        loads_ids=any(any(map(_may_be_id, layout_of(arrays[at].type.dtype).scalars)) for at in read | afterwards),
    )
