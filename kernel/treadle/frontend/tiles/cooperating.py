"""The front end for a kernel whose threads cooperate.

A tile is known while compiling, as a view of a buffer. Where paths that gave a variable different tiles meet, each
copies its own into one more buffer. The copies that nothing reads are dropped later.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from treadle.frontend.calls import FrontEnd
from treadle.frontend.definitions import BUILTINS, Function
from treadle.frontend.places import Key, Place, Temporary
from treadle.frontend.tiles import storage, views
from treadle.frontend.tiles.blocks import BlockLayout
from treadle.frontend.tiles.operands import mapped, tile_in, writable
from treadle.frontend.tiles.printing import print_tile
from treadle.frontend.tiles.storage import Tile
from treadle.frontend.values import NOTHING, Literal, Operand, Static, type_of
from treadle.ir.builder import Builder
from treadle.ir.codes import Code
from treadle.ir.program import Block, Op, Value
from treadle.types.patterns import TileType
from treadle.types.scalars import int32

_MOST_THREAD_INDICES = 4
_OPERATORS = ("add", "sub", "mul", "div", "neg")


def _is_like(one: Tile, other: Tile | None) -> bool:
    return other is not None and (one.dtype, one.shape) == (other.dtype, other.shape)


def _tile_at(place: Place) -> Tile | None:
    return tile_in(place.read()) if isinstance(place.type, TileType) else None


class Cooperating(FrontEnd):
    def divide(self, layout: BlockLayout) -> None:
        """Start a kernel that is launched in these blocks."""
        builder, self.block_dim, self.sizes = self.builder, layout.block_dim, layout.parameters()
        builder.block.params += self.sizes
        (self.lane,) = builder.append(Op(Code.LANE, (), None), [int32])
        self.thread_count = layout.thread_count(builder, self.sizes)
        indices = layout.thread_indices(builder, self.sizes, self.lane)
        builder.define_thread_indices([*indices, *[builder.constant(0, int32)] * _MOST_THREAD_INDICES])

    def _appending_to(self, block: Block) -> Builder:
        """For a block that has been left, and cannot see what this scope's builder has made since."""
        builder = Builder()
        builder.block, builder.site = block, self.builder.site
        return builder

    def branch(self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        outer, sides = self.builder.block, list[tuple[Block, dict[str, Any]]]()

        def compile_side(side: Callable[[], object]) -> None:
            side()
            sides.append((self.builder.block, self.variables))
            if len(sides) == 2:
                for name in sides[0][1] | sides[1][1]:
                    self._merge(name, outer, sides)

        super().branch(condition, partial(compile_side, then), partial(compile_side, otherwise))

    def _merge(self, name: str, outer: Block, sides: Sequence[tuple[Block, dict[str, Any]]]) -> None:
        operands = [variables[name] for _, variables in sides if name in variables]
        like = tile_in(operands[0])
        if like is None or (len(operands) == 2 and operands[0] is operands[1]):
            return
        if not _is_like(like, tile_in(operands[-1])):
            return
        merged = Static(storage.new_tile(self._appending_to(outer), like.dtype, like.shape))
        for block, variables in sides:
            self._keep(block, merged.thing, tile_in(variables.get(name)) or self._from_last_pass(name, like))
            variables[name] = merged

    def _keep(self, block: Block, target: Tile, source: Tile | None) -> None:
        builder = self._appending_to(block)
        storage.clear(builder, target) if source is None else storage.copy(builder, target, source)

    def _from_last_pass(self, name: str, like: Tile, depth: int | None = None) -> Tile | None:
        """Where a loop keeps a variable that is first assigned inside it. Outside any loop it reads as zero."""
        depth = len(self._tile_loops) if depth is None else depth
        if not depth:
            return None
        (outer, kept), key = self._tile_loops[depth - 1], (name, like.tile_type)
        if key not in kept:
            first = self._from_last_pass(name, like, depth - 1)
            kept[key] = storage.new_tile(self._appending_to(outer), like.dtype, like.shape)
            self._keep(outer, kept[key], first)
        return kept[key]

    @cached_property
    def _tile_loops(self) -> list[tuple[Block, dict[tuple[str, TileType], Tile]]]:
        """For each open loop, the block round it and what it keeps."""
        return []

    def _changed_by(self, statements: Sequence[ast.AST]) -> list[str]:
        """A tile that is changed in place stays the same tile."""
        updates = [node for each in statements for node in ast.walk(each) if isinstance(node, ast.AugAssign)]
        in_place = {node.target for node in updates if not isinstance(node.op, ast.MatMult)}
        rebound = {
            node.id
            for each in statements
            for node in ast.walk(each)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node not in in_place
        }
        names = super()._changed_by(statements)
        return [name for name in names if name in rebound or name[0] == "$" or not tile_in(self.variables.get(name))]

    def repeat(self, changed: Iterable[str], one_pass: Callable[[], Value]) -> None:
        builder, outer, names = self.builder, self.builder.block, list(changed)
        tiles = {name: tile for name in names if (tile := tile_in(self.variables.get(name)))}
        homes = {name: Static(storage.duplicate(builder, tile)) for name, tile in tiles.items()}
        before = self.variables = self.variables | homes

        def pass_then_keep() -> Value:
            again = one_pass()
            moving = {
                name: tile
                for name, operand in self.variables.items()
                if (tile := tile_in(operand)) and operand is not before.get(name)
                if name not in before or _is_like(tile, tile_in(homes.get(name)))
            }
            replaced = {homes[name].thing.buffer for name in moving if name in homes}
            moving = {name: storage.duplicate(builder, x) if x.buffer in replaced else x for name, x in moving.items()}
            for name, tile in moving.items():
                home = homes.get(name) or Static(self._from_last_pass(name, tile))
                storage.copy(builder, home.thing, tile)
                self.variables[name] = home
            for name, home in homes.items():
                if self.variables.get(name, home) is not home:
                    self.fail(f"{name} is {home.thing} before this loop and changes type inside it", "use another name")
            return again

        self._tile_loops.append((outer, {}))
        try:
            super().repeat(names, pass_then_keep)
        finally:
            self._tile_loops.pop()

    def _of_elements(self, name: str, *elements: Operand) -> Operand:
        """Between tiles of vectors, * and / work on each component."""
        kinds = set(map(type_of, elements))
        if name in ("mul", "div") and len(kinds) == 1 and getattr(kinds.pop(), "_family_", "") == "vector":
            return self.call_builtin(f"cw_{name}", *elements)
        return self.operate(name, *elements)

    def operate(self, name: str, *operands: Operand) -> Operand:
        if not any(map(tile_in, operands)):
            return super().operate(name, *operands)
        if name == "matmul":
            return self.call_builtin("tile_matmul", *operands)
        return Static(mapped(self, partial(self._of_elements, name), operands))

    def update(self, place: Place, name: str, operand: Operand) -> None:
        tile = _tile_at(place)
        if tile is None or name == "matmul":
            super().update(place, name, operand)
        else:
            mapped(self, partial(self._of_elements, name), [Static(tile), operand], writable(self, tile))

    def _subscript(self, owner: Place, keys: Sequence[Key], reading: bool) -> Place:
        tile = _tile_at(owner)
        return views.subscript(self, tile, keys) if tile else super()._subscript(owner, keys, reading)

    def _attribute(self, owner: Place, name: str, reading: bool) -> Place:
        tile = _tile_at(owner)
        if tile is None:
            return super()._attribute(owner, name, reading)
        known: dict[str, Operand] = {
            "shape": tuple(storage.integer(self.builder, size) for size in tile.shape),
            "size": storage.integer(self.builder, tile.size),
            "ndim": Literal(len(tile.shape)),
            "dtype": Static(tile.dtype),
        }
        if name not in known:
            self.fail(f"a tile has no attribute {name}", "it has shape, ndim, size and dtype")
        return Temporary(self, known[name])

    def call(
        self,
        function: Function,
        arguments: Sequence[Operand],
        named: Mapping[str, Operand],
        places: Mapping[int | str, Place] | None = None,
    ) -> Operand:
        name = function.__name__
        is_operator = name in _OPERATORS and function is BUILTINS[name] and len(arguments) == 2 - (name == "neg")
        if is_operator and not named and any(map(tile_in, arguments)):
            return self.operate(name, *arguments)
        tile = tile_in(arguments[0]) if len(arguments) == 1 and not named else None
        if tile and function is BUILTINS["len"]:
            return storage.integer(self.builder, tile.shape[0])
        if tile and function is BUILTINS["print"]:
            print_tile(self, tile)
            return NOTHING
        return super().call(function, arguments, named, places)
