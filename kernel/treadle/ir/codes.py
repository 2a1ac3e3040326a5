"""The operations of the intermediate form, and the families that the passes ask about."""

from __future__ import annotations

from enum import StrEnum, auto


class Code(StrEnum):
    """As text, arithmetic has LLVM's names. A string also hashes faster than a plain enum does."""

    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    REM = auto()
    NEG = auto()
    ABS = auto()
    MIN = auto()
    MAX = auto()
    SQRT = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    RINT = auto()
    FMA = auto()
    SHL = auto()
    SHR = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    LT = auto()
    LE = auto()
    EQ = auto()
    NE = auto()
    SELECT = auto()
    CAST = auto()
    BITCAST = auto()
    TID = auto()
    """The thread's index on an `axis`."""
    CALL = auto()
    """Runs its `callee`, a program that writes nothing and reads only the structure of geometry."""

    # Each of these four has an `access`.
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    ADDRESS = auto()
    # These two are only ever an atomic's `combine`. The second takes two sets of values.
    EXCHANGE = auto()
    SWAP_IF = auto()

    LOCAL = auto()
    """The address of a new `local` array of zeros. Only the front end and local_arrays.py see one."""

    IF = auto()
    LOOP = auto()
    """If it is known that it `ends`, it is dropped when nothing needs it."""
    CHECK = auto()
    """Faults unless its first argument holds. The others fill the `{}` in its `text`."""
    PRINT = auto()
    """Its `text` is a format for C's printf, and its arguments have the types that this expects."""
    LEAST = auto()
    """The minimum of its argument over some threads that include this one, and so not pure."""

    # In a kernel whose threads cooperate.
    SCRATCH = auto()
    """The address of a new buffer of `size` bytes, which a block shares."""
    EACH = auto()
    """Runs its block once for every index below its first arguments, in any order. It may be a matrix `product`."""
    LANE = auto()
    """A thread's number in its block."""
    BARRIER = auto()
    UNLESS_STOPPED = auto()
    """On a GPU, leaves the kernel if any thread has faulted."""

    # Only on the way to an adjoint: see transforms/gradients/custom_rules.py for three, and bases.py for the rest.
    CUSTOM = auto()
    REPLAYED = auto()
    SHADOW = auto()
    BASIS = auto()
    IN_BASIS = auto()
    BASIS_FREE = auto()
    STORES_VECTORS = auto()
    VALUES_READ_LATER = auto()


ARITHMETIC = {
    **dict.fromkeys((Code.ADD, Code.SUB, Code.MUL, Code.DIV, Code.NEG, Code.ABS, Code.MIN, Code.MAX), "iuf"),
    **dict.fromkeys((Code.SQRT, Code.FLOOR, Code.CEIL, Code.TRUNC, Code.RINT, Code.FMA), "f"),
    **dict.fromkeys((Code.REM, Code.SHL, Code.SHR), "iu"),
    **dict.fromkeys((Code.AND, Code.OR, Code.XOR), "biu"),
}
"""Each with the kinds of scalar that it takes."""
COMPARISONS = frozenset({Code.LT, Code.LE, Code.EQ, Code.NE})
PURE = frozenset({*ARITHMETIC, *COMPARISONS, Code.SELECT, Code.CAST, Code.BITCAST, Code.TID, Code.CALL})
WRITES = frozenset({Code.STORE, Code.ATOMIC})
ACCESSES = WRITES | {Code.LOAD}
MEMORY = ACCESSES | {Code.ADDRESS}
MEETINGS = frozenset({Code.EACH, Code.BARRIER})
"""Where the threads of a block must meet."""
CODE_NAMED = {code.value: code for code in Code}
