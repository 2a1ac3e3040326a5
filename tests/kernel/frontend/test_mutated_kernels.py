"""Whatever is typed, the only errors are ours, and each compile error says where it is and what to do."""

import ast
import copy
import os
import random
import threading

import pytest

import treadle as wp
from treadle.frontend.definitions import BUILTINS
from treadle.hosting import Cancellation

ROUNDS = int(os.environ.get("TREADLE_MUTATIONS", "100"))
TEXT = """
SIZE = 3
UP = wp.normalize(wp.vec3(0.0, 2.0, 0.0))
Row = wp.types.vector(SIZE + 2, wp.float64)

@wp.struct
class Pair:
    low: float
    high: wp.vec3

@wp.func
def spread(p: Pair, gain: float = 2.0) -> wp.vec3:
    if p.low < 0.0:
        return UP
    return p.high * gain

@wp.kernel
def test(a: wp.array[float], grid: wp.array2d[wp.vec3], n: int):
    i = wp.tid()
    state = wp.rand_init(n, i)
    v = spread(Pair(a[i], grid[0, i]))
    m = wp.outer(v, UP)
    t = wp.transform(v, wp.quat_identity())
    z = wp.complex64(v.x, 1.0) * 2j
    pair = Pair()
    x, y = v[:2]
    for j in range(n):
        if j % 2 == 0 and x > y:
            continue
        m[j, 1] += wp.randf(state)
        pair.low = z.real if j > 1 else wp.static(SIZE * 0.5)
    for k in reversed(range(SIZE)):
        t.p = m[k]
    while x < 3.0:
        x += 1.0
        break
    a[i] = x + pair.low + float(len(Row()))
    wp.atomic_add(grid, 1, 0, wp.transform_point(t, v))
    wp.printf("%.0s", "")
"""
ATOM_TEXT = """
0 1 -1 2.5 1e400 2**70 10**400 1j True None ... () (1,2) ((1,),a) [1] '%s' '%d' b'x' {} f'{n}' -n ~i
a grid grid[0] n i state v m t z pair x SIZE UP Row Pair spread test wp wp.types wp.config float int
range(3) wp.vec3 wp.mat33 wp.float16(1) wp.uint64(n) wp.int8(i) wp.quat() wp.vec2i(n) wp.bool(n) wp.array
wp.mat44d() wp.spatial_vector() wp.complex128 wp.transformh a.shape v[::-1] m[:,n] print() wp.types.float_types
"""
ATOMS = ATOM_TEXT.split()
ATTRIBUTES = ["x", "w", "p", "q", "real", "low", "shape", "dtype", "length", "size", "ndim", "value", "__class__"]
OPERATORS = [kind() for kind in ast.operator.__subclasses__()]
NAMES = sorted(name for name in BUILTINS if name[0] != "_")


def atom(rng):
    return ast.parse(rng.choice(ATOMS), mode="eval").body


def new_expression(rng, old):
    some = [rng.choice([old, atom(rng), atom(rng)]) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3, 4]))]
    named = [ast.keyword(rng.choice(["dtype", "shape", "length", "p", "x", None]), atom(rng))] * (rng.random() < 0.2)
    builtin = ast.Call(ast.Attribute(ast.Name("wp"), rng.choice(NAMES)), some, named)
    return rng.choice(
        [
            atom(rng),
            builtin,
            builtin,
            ast.Call(atom(rng), some, named),
            ast.BinOp(old, rng.choice(OPERATORS), atom(rng)),
            ast.BinOp(atom(rng), rng.choice(OPERATORS), old),
            ast.Compare(old, [rng.choice(ast.cmpop.__subclasses__())()], [atom(rng)]),
            ast.UnaryOp(rng.choice(ast.unaryop.__subclasses__())(), old),
            ast.Attribute(old, rng.choice(ATTRIBUTES)),
            ast.Subscript(old, rng.choice([atom(rng), ast.Slice(atom(rng), None, atom(rng))])),
            ast.IfExp(ast.Name("i"), old, atom(rng)),
            ast.Starred(old),
        ]
    )


def mutated(rng):
    tree = ast.parse(TEXT)
    slots = [
        (node, field, at)
        for node in ast.walk(tree)
        for field, held in ast.iter_fields(node)
        for at, child in (enumerate(held) if isinstance(held, list) else [(None, held)])
        if isinstance(child, ast.expr | ast.stmt)
    ]
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    node, field, at = rng.choice(slots)
    old = getattr(node, field) if at is None else getattr(node, field)[at]
    if isinstance(old, ast.expr):
        new = new_expression(rng, old)
    else:
        new = copy.deepcopy(rng.choice([*statements, *[ast.Expr(new_expression(rng, atom(rng)))] * 40]))
    setattr(node, field, new) if at is None else getattr(node, field).__setitem__(at, new)
    return ast.unparse(ast.fix_missing_locations(tree))


def runs(load, text, seconds=2):
    token = Cancellation()
    (patience := threading.Timer(seconds, token.cancel)).start()
    try:
        kernel = load(text).get("test")
        with token:
            wp.launch(kernel, 3, [wp.ones(3), wp.zeros((2, 3), dtype=wp.vec3), 3])
    except wp.CompileError as error:
        assert error.span is not None and error.hint and "internal error" not in error.message, text
    except (wp.KernelError, wp.LaunchError, wp.Cancelled):
        pass  # A mutation may also change the parameters, so that the launch no longer fits, or make a loop endless.
    except Exception as error:
        error.add_note(text)
        raise
    else:
        return True
    finally:
        patience.cancel()
    return False


def test_the_unchanged_text_runs(load):
    assert runs(load, TEXT, seconds=600)


@pytest.mark.parametrize("seed", range(4))
def test_mutated_kernels(seed, load):
    rng = random.Random(seed)
    outcomes = {runs(load, mutated(rng)) for _ in range(ROUNDS)}
    assert outcomes == {True, False}


def test_every_builtin_with_any_arguments(load):
    rng = random.Random(0)
    start = TEXT[: TEXT.index("    for j in")]
    for name in NAMES:
        for _ in range(max(ROUNDS // 50, 1)):
            count = len(rng.choice(BUILTINS[name].overloads).parameters)
            assert not runs(load, f"{start}    wp.{name}({', '.join(rng.choices(ATOMS, k=count))})\n    undefined")
