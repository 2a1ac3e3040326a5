"""Random race-free kernels: wide code must match one-lane code, and Python running the text, bit for bit."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp
from treadle.runtime.launch import launch_on

TABLE = 11
LENGTHS = (1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 64, 65)
PARAMETERS = "xs, ks, ps, table, n, scale, floats, ints, points, counts"
TYPES = ["wp.array[float]", "wp.array[int]", "wp.array[wp.vec3]", "wp.array[float]", "int", "float"]
TYPES += ["wp.array[float]", "wp.array[int]", "wp.array[wp.vec3]", "wp.array[int]"]


class Author:
    """Writes kernel text. With `plain`, only what NumPy's scalars compute to the same bits."""

    def __init__(self, seed, plain):
        self.random, self.plain = random.Random(seed), plain
        self.counters, self.serial, self.in_helper = [], itertools.count(), False

    def pick(self, depth, leaves, branches):
        """Fill a template's F, I, B and V with random floats, integers, conditions and vectors."""
        template = self.random.choice(leaves if depth <= 0 or self.random.random() < 0.2 else branches)
        makers = {"F": self.real, "I": self.integer, "B": self.condition, "V": self.vector}
        return "".join(makers[letter](depth - 1) if letter in makers else letter for letter in template)

    def real(self, depth):
        leaves = ["x", "y", "scale", "xs[i]", "p[1]", "ps[i][2]", "xs[n - 1 - i]", "xs[wp.max(i - 1, 0)]", "xs[i - 1]"]
        leaves += [
            "xs[wp.min(i + 2, n - 1)]",
            "xs[(i + 1) % n]",
            "table[3]",
            f"float({self.random.uniform(-3, 3):.3f})",
        ]
        branches = ["(F + F)", "(F - F)", "(F * F)", "(F / F)", "wp.sqrt(wp.abs(F))", "wp.floor(F)", "(F if B else F)"]
        branches += ["float(I)", f"table[(I & 255) % {TABLE}]", "(-F)", "V[(I & 7) % 3]", "V[0]"]
        if not self.in_helper:
            branches.append("helper(xs, ks, ps, table, n, scale, i, F, I)")
        if not self.plain:
            branches += ["wp.sin(F)", "wp.exp(F)", "wp.min(F, F)", "wp.max(F, F)", "(F % F)", "wp.length(V)"]
            branches += ["float(wp.float16(F))", "float(wp.float64(F) * wp.float64(F))", "wp.cos(F * 1.0e9)"]
        return self.pick(depth, leaves, branches)

    def integer(self, depth):
        leaves = ["i", "k", "m", "n", "ks[i]", "ks[-1]", f"int({self.random.randint(-9, 9)})", *self.counters]
        branches = ["(I + I)", "(I - I)", "(I * I)", "(I & I)", "(I ^ I)", "(I // (I | 1))", "(I if B else I)"]
        branches += ["wp.min(I, I)", "(I >> 2)", "ks[(I & 255) % n]"]
        if not self.plain:
            branches += [
                "int(F)",
                "(I << I)",
                "(I >> I)",
                "(I / (I | 1))",
                "(I % (I | 1))",
                "int(wp.uint8(I) * wp.uint8(F))",
            ]
            branches += [
                "int(wp.int64(I) * wp.int64(F) / wp.int64(I | 1))",
                "int(wp.uint32(I) / wp.uint32(I | 1))",
                "int(B)",
            ]
        return self.pick(depth, leaves, branches)

    def condition(self, depth):
        leaves = ["(x < y)", "(i % 3 == 0)", "(n > 8)", "(ks[i] > 0)", "(i + 1 < n and xs[i + 1] > 0.0)"]
        return self.pick(
            depth, leaves, ["(F < F)", "(F >= F)", "(I == I)", "(I < I)", "(B and B)", "(B or B)", "(not B)"]
        )

    def vector(self, depth):
        leaves = ["(p + p)", "(-ps[i])", "(-ps[wp.max(i - 1, 0)])", "(-ps[0])"]
        return self.pick(
            depth, leaves, ["(V + V)", "(V * F)", "wp.vec3(F, F, F)", "(-ps[(I & 255) % n])", "(V if B else V)"]
        )

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if depth > 0 and roll < 0.25:
            lines = [f"if {self.condition(2)}:", *self.suite(depth - 1, in_loop, may_leave=True)]
            if self.random.random() < 0.5:
                lines += ["else:", *self.suite(depth - 1, in_loop, may_leave=True)]
            return lines
        if depth > 0 and roll < 0.45:
            return self.loop(depth)
        simple = ["x = F", "y += F", "k = I", "m ^= I", "p = V", "p[(I & 7) % 3] = F", "x, y = y, F"]
        if not self.in_helper:
            simple += ["floats[i] = F", "ints[i] += I", "points[i] = V", "points[i][1] = F", "x = floats[i]"]
            simple += ["counts[(I & 7) % 5] += I", "counts[5] += I"]
        return [self.pick(3, simple, simple)]

    def loop(self, depth):
        name = f"j{next(self.serial)}"
        bound = self.random.choice(["3", "n % 4", "i % 5", f"{self.integer(1)} & 3"])
        header = self.random.choice(
            [[f"for {name} in range({bound}):"], [f"for {name} in range({bound}, -2, -2):"], None]
        )
        header = header or [f"{name} = int(0)", f"while {name} < ({bound}):", f"    {name} += 1"]
        self.counters.append(f"int({name})")
        body = self.suite(depth - 1, in_loop=True)
        self.counters.pop()
        return header + body

    def suite(self, depth, in_loop, may_leave=False, least=1):
        lines = [line for _ in range(self.random.randint(least, least + 2)) for line in self.statement(depth, in_loop)]
        if may_leave and self.random.random() < 0.45:
            leave = f"return {self.real(1)}" if self.in_helper else "return"
            lines.append(self.random.choice(["break", "continue", "break", leave] if in_loop else [leave]))
        return ["    " + line for line in lines]

    def module(self):
        typed = [f"{name}: {kind}" for name, kind in zip(PARAMETERS.split(", "), TYPES, strict=True)]
        start = ["    y, m, p = xs[i] * scale, ks[i] + n, ps[i] + ps[i]"]
        self.in_helper = True
        lines = ["@wp.func", f"def helper({', '.join(typed[:6])}, i: int, x: float, k: int):", *start]
        lines += [*self.suite(2, in_loop=False), "    return x + y + float(k ^ m)"]
        self.in_helper = False
        lines += ["@wp.kernel", f"def main({', '.join(typed)}):", "    i = wp.tid()", "    x, k = scale, n", *start]
        lines += self.suite(3, in_loop=False, least=3)
        return "\n".join(
            [*lines, "    floats[i] += x - y", "    ints[i] ^= k + m", "    points[i] = points[i] + p", ""]
        )


def arguments(length, seed):
    rng = np.random.default_rng([length, seed])

    def reals(*shape):
        return rng.uniform(-4, 4, shape).astype(np.float32)

    inputs = [reals(length), rng.integers(-20, 20, length, dtype=np.int32), reals(length, 3), reals(TABLE)]
    outputs = [reals(length), np.zeros(length, np.int32), reals(length, 3), np.zeros(6, np.int32)]
    return [*inputs, np.int32(length), np.float32(0.75), *outputs]


def bits(values):
    return [np.where(np.isnan(each), np.nan, each).astype(each.dtype).tobytes() for each in values[-4:]]


def launched(processor, kernel, length, seed):
    values = arguments(length, seed)
    launch_on(processor, kernel, length, values)
    return bits(values)


def interpreted(text, length, seed):
    """Python's own control flow, on NumPy's 32-bit scalars, one thread after another."""

    class Anything:
        def __getitem__(self, key): ...

    threads = iter(np.arange(length, dtype=np.int32))
    library = SimpleNamespace(func=lambda f: f, kernel=lambda f: f, array=Anything(), tid=lambda: next(threads))
    vars(library).update(sqrt=np.sqrt, abs=np.abs, floor=np.floor, min=np.minimum, max=np.maximum)
    library.vec3 = lambda *parts: np.array(parts, np.float32)
    names, values = {"wp": library, "float": np.float32, "int": np.int32}, arguments(length, seed)
    exec(text, names)
    with np.errstate(all="ignore"):
        for _ in range(length):
            names["main"](*values)
    return bits(values)


@pytest.mark.parametrize("seed", range(10))
def test_wide_code_has_the_bits_of_one_lane_code(seed, load, processors):
    text = Author(seed, plain=False).module()
    kernel = load(text)["main"]
    for length in LENGTHS:
        reference = launched(processors[0], kernel, length, seed)
        for processor in processors[1:]:
            assert launched(processor, kernel, length, seed) == reference, f"{processor.lanes} lanes, {length}\n{text}"


@pytest.mark.parametrize("seed", range(100, 116))
def test_compiled_code_does_what_python_does(seed, load, processors):
    text = Author(seed, plain=True).module()
    kernel = load(text)["main"]
    for length in (5, 33):
        assert launched(processors[seed % 4], kernel, length, seed) == interpreted(text, length, seed), text


@pytest.mark.parametrize("seed", range(3))
def test_generated_kernels_assemble_as_ptx(seed, load, assemble):
    kernel = load(Author(seed, plain=False).module())["main"]
    assert isinstance(kernel, wp.Kernel)
    assert assemble(kernel.ptx(arch=90), 90).startswith(b"\x7fELF")
