"""Each instruction as a function of a grid and the threads that run it. One that is not known is refused."""

import itertools
import operator
import re

import numpy as np

from . import arithmetic
from .memory import Misuse
from .parsing import TYPES

U32, U64 = TYPES["u32"], TYPES["u64"]
SPACES = {"global", "const", "shared", "local", "param"}
_ORDERINGS = {"volatile", "nc", "relaxed", "acquire", "release", "acq_rel", "sys", "gpu", "cta"}
WARP = 32
MOST_PRINTED_VALUES = 32


def reader(operand, dtype):
    """A function that gives an operand's value for some threads."""
    if literal := re.fullmatch(r"0[fdx]([0-9A-Fa-f]+)U?|(-?\d+)U?", operand):
        number = int(literal[1], 16) if literal[1] else int(literal[2])
        value = np.array([number % 2**64], U64)
        value = value != 0 if dtype.kind == "b" else value.astype(f"u{dtype.itemsize}").view(dtype)
        return lambda grid, threads: value.repeat(len(threads))
    if operand.startswith("!"):
        plain = reader(operand[1:], dtype)
        return lambda grid, threads: ~plain(grid, threads)
    raw = dtype if dtype.kind == "b" else np.dtype(f"u{dtype.itemsize}")
    return lambda grid, threads: grid.registers[operand][threads].astype(raw, copy=False).view(dtype)


def write(grid, operand, threads, values):
    """A wider register is filled by the sign of a signed value, else by zeros."""
    if operand != "_":
        grid.registers[operand][threads] = values.view(f"u{values.itemsize}") if values.dtype.kind == "f" else values


def _parts(operand):
    return [each.strip() for each in operand.strip("{}()").split(",")]


def _address(operand):
    base, offset = re.fullmatch(r"\[([^+\]]+)(?:\+(-?\d+))?\]", operand).groups()
    read, step = reader(base, U64), np.uint64(int(offset or 0) % 2**64)
    return lambda grid, threads: read(grid, threads) + step


def _access(modifiers, *more):
    """The state space, the type, and which of `more` were given."""
    *options, kind = modifiers
    if set(options) - SPACES - _ORDERINGS - set(more):
        raise KeyError(options)
    return next((each for each in options if each in SPACES), None), TYPES[kind], [x for x in options if x in more]


def _load(instruction):
    space, dtype, _ = _access(instruction.modifiers, "v2", "v4")
    targets, address = _parts(instruction.operands[0]), _address(instruction.operands[1])

    def run(grid, threads):
        values = np.empty((len(targets), len(threads)), dtype)
        for chosen, cells, at in grid.locate(space, threads, address(grid, threads), dtype, len(targets)):
            for part, row in enumerate(values):
                row[chosen] = cells[at + part]
        for target, row in zip(targets, values, strict=True):
            write(grid, target, threads, row)

    return run


def _store(instruction):
    space, dtype, _ = _access(instruction.modifiers, "v2", "v4")
    address, sources = _address(instruction.operands[0]), [reader(x, dtype) for x in _parts(instruction.operands[1])]

    def run(grid, threads):
        for chosen, cells, at in grid.locate(space, threads, address(grid, threads), dtype, len(sources)):
            for part, source in enumerate(sources):
                cells[at + part] = source(grid, threads)[chosen]

    return run


def _flushed(values):
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, np.copysign(np.float32(0), values), values)


_ATOMICS = {
    "add": operator.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}


def _turns(at):
    """Groups of threads within which no two touch one cell. The last thread goes first, unlike on the CPU."""
    order = len(at) - 1 - np.argsort(at[::-1], kind="stable")
    rank = np.arange(len(at)) - np.searchsorted(at[order], at[order])
    return np.split(order[np.argsort(rank, kind="stable")], np.cumsum(np.bincount(rank))[:-1])


def _atomic(instruction):
    space, dtype, chosen_options = _access(instruction.modifiers, "noftz", *_ATOMICS)
    combine = _ATOMICS[chosen_options[0]]
    if dtype == np.float32 and combine is operator.add and space != "shared":
        combine = lambda old, new: _flushed(_flushed(old) + _flushed(new))  # noqa: E731
    target, place, *rest = instruction.operands if instruction.name == "atom" else ["_", *instruction.operands]
    address, sources = _address(place), [reader(each, dtype) for each in rest]

    def run(grid, threads):
        olds = np.empty(len(threads), dtype)
        for chosen, cells, at in grid.locate(space, threads, address(grid, threads), dtype, 1):
            operands, before = [source(grid, threads)[chosen] for source in sources], np.empty(len(at), dtype)
            for turn in _turns(at):
                before[turn] = cells[at[turn]]
                cells[at[turn]] = combine(before[turn], *(each[turn] for each in operands))
            olds[chosen] = before
        write(grid, target, threads, olds)

    return run


def _repack(instruction):
    whole = TYPES[instruction.modifiers[0]]
    targets, sources = map(_parts, instruction.operands)
    reads = [reader(each, np.dtype(f"u{whole.itemsize // len(sources)}")) for each in sources]

    def run(grid, threads):
        joined = np.stack([read(grid, threads) for read in reads], axis=1)
        for target, column in zip(targets, joined.view(f"u{whole.itemsize // len(targets)}").T, strict=True):
            write(grid, target, threads, column)

    return run


def _shuffle(instruction):
    _, mode, _ = instruction.modifiers
    step = {"idx": lambda lane, by: by, "up": operator.sub, "down": operator.add, "bfly": operator.xor}[mode]
    target, value, *controls = instruction.operands
    read, (offset, clamp, members) = reader(value, U32), (reader(each, U32) for each in controls)

    def run(grid, threads):
        if (clamp(grid, threads) != (0 if mode == "up" else 31)).any() or (~members(grid, threads)).any():
            raise Misuse("the interpreter shuffles only across whole warps")
        lane = grid.registers["%laneid"][threads].astype(np.int64)
        wanted = step(lane, offset(grid, threads).astype(np.int64) & 31)
        partners = np.where((wanted >= 0) & (wanted < WARP), threads - lane + wanted, threads)
        if not np.isin(partners, threads).all():
            raise Misuse("a shuffle reads a thread that is not taking part")
        write(grid, target, threads, read(grid, partners))

    return run


def _call(instruction):
    _, function, arguments = instruction.operands
    if function != "vprintf":
        raise KeyError(function)
    reads = [reader(each, U64) for each in _parts(arguments)]

    def run(grid, threads):
        for thread in threads[:, None]:

            def fetch(address, kind, thread=thread):
                ((_, cells, at),) = grid.locate(None, thread, np.array([address], U64), TYPES[kind], 1)
                return cells[at[0]].item()

            grid.printed.append(_format(fetch, *(fetch(read(grid, thread)[0], "u64") for read in reads)))

    return run


def _format(fetch, form, values):
    counted = itertools.count(1)

    def text_at(address):
        letters = bytearray()
        while letter := fetch(address + len(letters), "u8"):
            letters.append(letter)
        return letters.decode()

    def show(found):
        nonlocal values
        flags, length, code = found.groups()
        if code == "%":
            return "%"
        if code not in "cdiouxXeEfgGs" or length not in ("", "h", "l", "ll") or next(counted) > MOST_PRINTED_VALUES:
            raise Misuse(f"CUDA's printf does not take {found[0]} here")
        kind = (
            "f64"
            if code in "eEfgG"
            else ("s" if code in "di" else "u") + ("64" if "l" in length or code == "s" else "32")
        )
        size = TYPES[kind].itemsize
        values = -(-values // size) * size + size
        value = fetch(values - size, kind)
        return f"%{flags}{code}" % (text_at(value) if code == "s" else value)

    return re.sub(r"%([-+ #0-9.]*)([hl]*)(.)", show, text_at(form))


def _pure(instruction):
    name, modifiers = instruction.name, instruction.modifiers
    if name == "cvta":  # Each state space has a window of its own among generic addresses, at the same numbers.
        name, modifiers = "mov", modifiers[-1:]
    result, kinds, function = arithmetic.decode(name, modifiers)
    if result.kind == "f" and name not in ("mov", "selp", "copysign"):
        function = arithmetic.with_canonical_nan(function)
    target, *sources = instruction.operands
    reads = [reader(source, kind) for source, kind in zip(sources, kinds, strict=True)]

    def run(grid, threads):
        values = function(*[read(grid, threads) for read in reads])
        assert values.dtype == result, instruction.text
        write(grid, target, threads, values)

    return run


_BUILDERS = {"ld": _load, "st": _store, "atom": _atomic, "red": _atomic, "shfl": _shuffle, "call": _call}
_BUILDERS |= dict.fromkeys(("membar", "fence"), lambda instruction: lambda grid, threads: None)


def build(instruction):
    is_repack = instruction.name == "mov" and "{" in instruction.text
    try:
        return (_repack if is_repack else _BUILDERS.get(instruction.name, _pure))(instruction)
    except (KeyError, ValueError, IndexError, AttributeError):
        raise Misuse(f"the interpreter does not know the instruction {instruction.text!r}") from None
