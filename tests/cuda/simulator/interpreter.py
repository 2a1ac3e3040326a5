"""Running a PTX kernel. All the threads that stand at the earliest instruction take a step together."""

import itertools
import time

import numpy as np

from .instructions import U32, WARP, build, reader
from .memory import GARBAGE, Misuse
from .parsing import TYPES, parse

WINDOW = 1 << 28
WINDOWS = {"shared": 1 * WINDOW, "local": 2 * WINDOW, "param": 3 * WINDOW}
THREADS_AT_ONCE = 1 << 14
_BARRIERS = ("bar", "barrier")
_JUMPS = ("bra", "brx", "ret", "exit", *_BARRIERS)
_ENDED = 1 << 30


class Program:
    shared_limit = 48 * 1024

    def __init__(self, ptx, memory, ordinal):
        self.entry = entry = parse(ptx)
        self.memory, self.ordinal = memory, ordinal
        self.symbols, self.sizes = {}, dict.fromkeys(WINDOWS, 0)
        for variable in entry.parameters:
            self._place(variable, "param")
        for variable in sorted(entry.variables, key=lambda each: not each.size):  # Dynamic shared memory comes last.
            if variable.space in ("global", "const"):
                start = self.symbols[variable.name] = memory.allocate(variable.size, ordinal)
                memory.view(start, variable.size, ordinal)[:] = list(variable.initial.ljust(variable.size, b"\0"))
            else:  # The parameters of a call are each thread's own.
                self._place(variable, "shared" if variable.space == "shared" else "local")
        self.steps = [None if each.name in _JUMPS else build(each) for each in entry.instructions]
        self.guards = [each.guard and reader(each.guard, TYPES["pred"]) for each in entry.instructions]
        self.may_lock = any("exch" in each.modifiers for each in entry.instructions)
        self.joins = set(entry.labels.values())

    def _place(self, variable, space):
        start = -(-self.sizes[space] // variable.align) * variable.align
        self.symbols[variable.name], self.sizes[space] = WINDOWS[space] + start, start + variable.size

    def run(self, blocks, block_threads, dynamic_shared, parameters, printed):
        """A generator that pauses often, so that the host can act while a kernel runs."""
        batch = max(THREADS_AT_ONCE // block_threads, 1)
        for first in range(0, blocks, batch):
            numbers = np.arange(first, min(first + batch, blocks))
            yield from _Grid(self, numbers, blocks, block_threads, dynamic_shared, parameters, printed).run()


class _Registers(dict):
    def __init__(self, program, count):
        self._program, self._count = program, count

    def __missing__(self, name):
        if name == "%globaltimer":
            return np.full(self._count, time.time_ns(), np.uint64)
        declared = self._program.entry.registers
        if name in self._program.symbols:
            self[name] = np.full(self._count, self._program.symbols[name], np.uint64)
        elif (dtype := declared.get(name, declared.get(name.rstrip("0123456789")))) is not None:
            self[name] = np.full(self._count * dtype.itemsize, 1 if dtype.kind == "b" else GARBAGE, np.uint8).view(
                dtype
            )
        else:
            raise Misuse(f"the interpreter does not know the operand {name}")
        return self[name]


class _Grid:
    def __init__(self, program, block_numbers, blocks, block_threads, dynamic_shared, parameters, printed):
        self.program, self.printed, self._block_threads = program, printed, block_threads
        count = len(block_numbers) * block_threads
        block, within = np.divmod(np.arange(count), block_threads)
        self.registers = _Registers(program, count)
        special = {"%tid.x": within, "%ntid.x": block_threads, "%ctaid.x": block_numbers[block], "%nctaid.x": blocks}
        for name, values in (special | {"%laneid": within % WARP}).items():
            self.registers[name] = np.broadcast_to(values, count).astype(U32)
        self._sizes = program.sizes | {"shared": program.sizes["shared"] + dynamic_shared}
        self._owners = {"shared": block, "local": np.arange(count), "param": np.zeros(count, int)}
        self._strides = {space: -(-size // 16) * 16 for space, size in self._sizes.items()}
        self._bytes = {
            space: np.full(self._strides[space] * (owners[-1] + 1), GARBAGE, np.uint8)
            for space, owners in self._owners.items()
        }
        self._bytes["param"][: len(parameters)] = list(parameters)
        # Running warps one after another, the last first, shows up a missing barrier.
        self._warps = within // WARP if self._sizes["shared"] else np.zeros(count, int)
        self._next = np.zeros(count, np.int32)
        self._parked = np.zeros(count, bool)

    def locate(self, space, threads, addresses, dtype, count):
        """For each piece of memory touched: which of the threads touch it, its cells, and each one's first cell."""
        size = dtype.itemsize * count
        if (addresses % np.uint64(size)).any():
            raise Misuse(f"an access of {size} bytes is not aligned")
        window = next((name for name, start in WINDOWS.items() if 0 <= int(addresses[0]) - start < WINDOW), None)
        if window is None and space not in WINDOWS:
            pieces = self.program.memory.pieces(addresses, size, self.program.ordinal)
        else:
            offsets = addresses.astype(np.int64) - WINDOWS.get(window, 0)
            in_space = space in (None, window) or (space, window) == ("param", "local")
            if not in_space or offsets.min() < 0 or offsets.max() + size > self._sizes[window]:
                raise Misuse(f"{int(addresses.max()):#x} is outside the state space {space or window}")
            pieces = [
                (slice(None), self._bytes[window], offsets + self._owners[window][threads] * self._strides[window])
            ]
        return [(chosen, data.view(dtype), offsets // dtype.itemsize) for chosen, data, offsets in pieces]

    def run(self):
        turns = itertools.count()
        while (self._next != _ENDED).any():
            for warp in range(self._warps.max(), -1, -1):
                members = np.flatnonzero(self._warps == warp)
                while len(members := members[(self._next[members] != _ENDED) & ~self._parked[members]]):
                    places = self._next[members]
                    # Since sm_70 every thread gets on in the end, even if those before it wait for its lock.
                    waiting = np.unique(places) if self.program.may_lock else [places.min()]
                    chosen = int(waiting[next(turns) % len(waiting)])
                    with np.errstate(all="ignore"):
                        self._advance(chosen, members[places == chosen])
                    yield
            self._pass_barrier()

    def _pass_barrier(self):
        places = self._next.reshape(-1, self._block_threads)
        if ((places != places.min(axis=1, keepdims=True)) & (places != _ENDED)).any():
            raise Misuse("the threads of a block wait at different barriers")
        self._parked[:] = False

    def _advance(self, at, threads):
        """Run up to the next jump or label."""
        program = self.program
        while True:
            step, guard = program.steps[at], program.guards[at]
            chosen = threads[guard(self, threads)] if guard else threads
            if step is None:
                self._next[threads] = at + 1
                self._jump(program.entry.instructions[at], chosen)
                return
            if len(chosen):
                step(self, chosen)
            at += 1
            if at in program.joins:
                self._next[threads] = at
                return

    def _jump(self, instruction, threads):
        entry, operands = self.program.entry, instruction.operands
        if instruction.name == "bra":
            self._next[threads] = entry.labels[operands[0]]
        elif instruction.name == "brx":
            table = np.array([entry.labels[label] for label in entry.branch_tables[operands[1]]])
            self._next[threads] = table[reader(operands[0], U32)(self, threads)]
        elif instruction.name not in _BARRIERS:
            self._next[threads] = _ENDED
        elif operands == ["0"] and set(instruction.modifiers) - {"cta", "aligned"} == {"sync"}:
            self._parked[threads] = True
        else:
            raise Misuse(f"the interpreter does not know the instruction {instruction.text!r}")
