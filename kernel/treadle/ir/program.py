"""The intermediate form: scalar values, each assigned once, in nested blocks with no jumps.

An `if` runs one of two blocks and takes its yields as results. A `loop` runs its block at least once: the block's
parameters start as the loop's arguments, and it yields whether to go again, then their next values, the last of
which are the loop's results. No operation is undefined for any input. Addresses are `uint64` values.

In a kernel whose threads cooperate, `scratch` gives the address of a new buffer that a block shares, and `each` runs
its block once for every index below its first arguments, in any order. `lane`, a thread's number in its block, and
`barrier` are gone once fission has made the program that of a whole block, whose `tid` numbers the blocks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from treadle.ir.source import Site
from treadle.types.scalars import Number, ScalarType

# Each pure operation, with the kinds of scalar that it takes.
ARITHMETIC = dict.fromkeys(("add", "sub", "mul", "div", "neg", "abs", "min", "max"), "iuf")
ARITHMETIC |= dict.fromkeys(("sqrt", "floor", "ceil", "trunc", "rint", "fma"), "f")
ARITHMETIC |= dict.fromkeys(("rem", "shl", "shr"), "iu") | dict.fromkeys(("and", "or", "xor"), "biu")
COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
PURE = frozenset({*ARITHMETIC, *COMPARISONS, "select", "cast", "bitcast", "tid", "call"})
MEMORY = frozenset({"load", "store", "atomic", "address"})


class Value:
    """A constant, a parameter of the program, or a result or block parameter of `op`."""

    __slots__ = ("constant", "op", "type")

    def __init__(self, type: ScalarType, constant: Number | None = None, op: Op | None = None) -> None:
        self.type = type
        self.constant = constant
        self.op = op


@dataclass(eq=False, slots=True)
class Block:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Op:
    """`detail` is a memory operation's Access, the axis of a `tid`, or the message of a `check`.

    A `check` faults unless its first argument holds; the others fill the `{}` in its message.
    A `call` has the Program that it runs. A `loop` has True if it is known to end.
    A `least` gives the minimum of its argument over some threads that include this one, and so is not pure.
    A `print` has a format for C's printf, and arguments of the types that it expects.
    """

    code: str
    args: Sequence[Value]
    site: Site | None
    detail: Any = None
    results: Sequence[Value] = ()
    blocks: Sequence[Block] = ()


class Axis(NamedTuple):
    """One step towards an element. A negative index counts from the end, and any other outside the extent faults."""

    position: Value
    extent: Value
    stride: Value


@dataclass(frozen=True, slots=True)
class Access:
    """What a memory operation touches. Its arguments are a base address, `axis_count` axes, then values to write."""

    array: str
    axis_count: int
    array_rank: int
    """Axes past these pick a component inside the element."""
    offsets: tuple[int, ...]
    """The byte at which each scalar lies."""
    whole: bool = False
    combine: str = ""
    """An atomic's operation: add, min, max, and, or, xor, exchange, or swap_if, which takes two sets of values."""
    no_alias: bool = False
    """No other array shares this one's memory, so a store to another leaves its loads valid."""
    random_access: bool = False
    """Neighbouring threads are not expected to touch neighbouring elements."""
    small: bool = False
    """The array is known to span less than 2 GiB, even though it is not an argument."""
    optional: bool = False
    """It need not be done, or checked, if its result is unused."""
    in_range: bool = False
    """The indices are known to be in range, even in the lanes that a branch leaves idle."""
    region: Literal["", "structure", "voxels"] = ""
    """Memory that is no user's array: a tree's nodes or a volume's topology, which queries only read, or voxels."""
    keeps_gradient: bool = False
    """A store in Warp 1.5's spelling of tiles, whose programs expect to find the array's gradient still there."""


def axes_of(op: Op) -> list[Axis]:
    return [Axis(*op.args[at : at + 3]) for at in range(1, 1 + 3 * op.detail.axis_count, 3)]


def is_scratch(address: Value) -> bool:
    return address.op is not None and address.op.code == "scratch"


def written_values(op: Op) -> Sequence[Value]:
    return op.args[1 + 3 * op.detail.axis_count :]


@dataclass(eq=False)
class Program:
    name: str
    body: Block
    rank: int = 0
    """How many thread indices the code asks for."""
    block_dim: int = 0
    """If the program is that of a block, how many threads it stands for."""
    thread_rank: int = 0
    """In that case, how many indices a thread asks for; `rank` is then that of the grid of blocks."""


def walk(block: Block) -> Iterator[Op]:
    """Every operation, each before those inside it."""
    pending = block.ops[::-1]
    while pending:
        op = pending.pop()
        yield op
        for inner in reversed(op.blocks):
            pending += inner.ops[::-1]


_COSTS = {"div": 10, "rem": 10, "sqrt": 10, "load": 4, "store": 4, "atomic": 30, "call": 25, "bitcast": 0, "tid": 0}


def cost(block: Block) -> int:
    """Roughly the cycles of one pass through a block, with each loop counted once."""
    return sum(_COSTS.get(op.code, 1) for op in walk(block))


def format_program(program: Program) -> str:
    names: dict[Value, str] = {}

    def define(values: Sequence[Value]) -> str:
        for value in values:
            names[value] = f"%{len(names)}"
        return ", ".join(f"{names[value]}: {value.type.__name__}" for value in values)

    def use(values: Sequence[Value]) -> str:
        return ", ".join(names.get(value, "?") if value.constant is None else repr(value.constant) for value in values)

    def lines(block: Block, indent: str) -> Iterator[str]:
        for op in block.ops:
            detail = (
                f"{op.detail.array}{list(op.detail.offsets)} {op.detail.combine}" if op.code in MEMORY else op.detail
            )
            text = f"{op.code} {use(op.args)}" + ("" if detail is None else f"  # {detail}")
            yield indent + (f"{define(op.results)} = " if op.results else "") + text.rstrip()
            for inner in op.blocks:
                yield f"{indent}({define(inner.params)}):"
                yield from lines(inner, indent + "    ")
        if block.yields:
            yield f"{indent}yield {use(block.yields)}"

    return "\n".join([f"{program.name}({define(program.body.params)}):", *lines(program.body, "    ")])
