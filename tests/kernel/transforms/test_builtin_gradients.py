"""Every builtin that has a gradient, at special inputs, against finite differences.

Calls are made from the builtins' own signatures. One whose signature does not say enough must be written below.
"""

import itertools
import re
import zlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytest

import treadle as wp
from treadle.builtins.derivatives.registry import RULES
from treadle.frontend.definitions import BUILTINS, REQUIRED, Function, define
from treadle.frontend.places import index_array
from treadle.frontend.values import Literal, assemble, flatten
from treadle.types.composites import composite_type
from treadle.types.patterns import ArrayType, Float, Pattern, Scalar, is_generic

from ...differences import slopes, special_values

NO_GRADIENT = """
    tid static range reversed type len unot invert bit_and bit_or bit_xor lshift rshift print printf
    expect_eq expect_neq expect_near identity quat_identity transform_identity atomic_and atomic_or atomic_xor
    lower_bound sample_cdf bvh_query_next volume_lookup block_dim thread_in_block block_barrier scratch_size
    tile_zeros tile_ones tile_empty tile_arange tile_argmin tile_argmax tile_randi tile_randf grad
"""
TESTED_APART = "atomic_cas cast volume_store volume_store_f volume_store_v"
"""They are refused, or need a second launch."""

# The parameters a, b and c have the shapes that come first. `result` is the row of results, as an array.
WRITTEN = [
    ([(), ()], "wp.add(a, b), wp.sub(a, b), wp.mul(a, b), wp.div(a, b), wp.div_approx(a, b), wp.neg(a), wp.pos(a)"),
    ([(), ()], "wp.mod(a, b), wp.floordiv(a, b), a**b, wp.where(a < b, a, b * b), wp.select(a < b, a, b * b)"),
    ([(3, 3), (3,), ()], "a * a, a * b, b * a, a / c, c / b, b % c, wp.extract(a, 1, 2)"),
    ([(3,), (4,)], "wp.vector(a, b.x), wp.matrix(a, a, a, shape=(3, 3)), wp.spatial_vector(a, a)"),
    ([(3,), (4,)], "wp.matrix_from_rows(a, b[1:]), wp.matrix_from_cols(a, b[1:])"),
    ([(3,), (4,)], "q = wp.quaternion(b[:3], b.w); q * q, wp.transformation(a, q) * wp.transformation(a, q)"),
    (
        [(), ()],
        "wp.atomic_add(result, 0, a * b); wp.atomic_sub(result, 1, a * b); wp.atomic_exch(result, 2, a * b); ()",
    ),
    ([(), ()], "wp.atomic_min(result, 0, a * b); wp.atomic_max(result, 1, a * b); ()"),
    (
        [(3, 3), (3,), (3,)],
        "wp.mlp(laid(x[i], F, 3, 3), x[i][9:], wp.tanh, 0, laid(x[i][12:], F, 3, 1), laid(result, F, 3, 1)); ()",
    ),
    ([(6,), (6,)], "wp.spatial_jacobian(laid(x[i], Vector6, 2), parents, starts, 0, 2, 0, result); ()"),
    ([(), ()], "u, v = wp.zeros(2, F), wp.empty(2, F); u[0] = a * b; v[1] = u[0] * a + u[1]; v[1],"),
    ([(6, 6)], "wp.spatial_mass(laid(x[i], Matrix6, 1), 0, 1, 0, result); ()"),
]
WRITTEN_FOR_FLOAT32 = [
    ([(2,), (2,)], "wp.complex64(a.x, a.y) * wp.complex64(b.x, b.y), wp.complex64(a.x, a.y) / wp.complex64(b.x, b.y)"),
    ([(3,), (3,)], "wp.volume_sample(volume, a, 1, float), wp.volume_sample_grad(volume, a, 1, b, float), b"),
    ([(3,), (8,), ()], "wp.volume_sample_index(numbered, a, 1, x[i][3:], c)"),
    ([(3,), (8,), ()], "wp.volume_sample_grad_index(numbered, a, 1, x[i][3:], c, a), a"),
]
# Here a and b are tiles of 3 by 3, d is one of 3, t is a copy of a, and s is positive definite.
WRITTEN_FOR_TILES = [
    "wp.tile_sum(a * b), wp.tile_min(a, 0), wp.tile_max(a), wp.tile_reduce(wp.mul, a), wp.tile_dot(a, b)",
    "wp.tile_scan_inclusive(a), wp.tile_scan_exclusive(a), "
    "wp.tile_scan_min_inclusive(d), wp.tile_scan_max_inclusive(d)",
    "wp.tile_axpy(b[0, 0], b, t); t, wp.tile_map(wp.sin, a), wp.tile_astype(a, F), wp.tile_matmul(a, b)",
    "s = wp.tile_diag_add(a @ wp.tile_transpose(a), wp.tile_full(3, F(1.0))); f = wp.tile_cholesky(s); "
    "f, wp.tile_cholesky_solve(f, d)",
    "wp.tile_lower_solve(a, d), wp.tile_upper_solve(a, d)",
    "wp.tile_sort(t[0], t[1]); wp.tile_assign(t, wp.tile_view(b, (0, 0), (1, 3)), (2, 0)); "
    "t, wp.tile_broadcast(d, (2, 3)), wp.tile_squeeze(wp.tile_reshape(b, (1, 9)))",
    "w = wp.tile_map(pair, a, b); wp.tile_fft(w); w *= F(0.5); wp.tile_ifft(w); wp.tile_map(wp.length_sq, w),",
    "n = wp.thread_in_block(); u = wp.scratch_array(3, F); wp.tile_scatter_add(u, n, wp.untile(d) * a[n, 0], True); "
    "wp.tile_scatter_masked(t, n, 0, wp.tile_extract(b, n, n), n > 0); "
    "t, u, wp.tile(a[n, n]), wp.tile_from_thread(2, b[n, 1], 1)",
    "n = wp.thread_in_block(); u = wp.tile_stack(3, F); wp.tile_stack_push(u, b[n, 0], True); wp.tile_stack_clear(u); "
    "wp.tile_stack_push(u, a[n, 0] * b[n, 1], n > 0); k = wp.tile_stack_count(u); v, slot = wp.tile_stack_pop(u); "
    "wp.tile(v * F(k)),",
    "k = 2 - wp.tile_arange(3, dtype=int); wp.tile_store_indexed(result, k, wp.tile_load_indexed(x[i], k, 3) * d); "
    "wp.tile_atomic_add_indexed(result, k, d * d); wp.tile_atomic_add(result, wp.tile_load(x[i], 3)); ()",
]
MOST_RESULTS = 40
KINDS = {wp.float64: (2.0**-22, 1e-7), wp.float32: (2.0**-10, 2e-4), wp.float16: (None, 2e-2)}
"""The step of the differences, and the error that a gradient may have."""


def intrinsic(function):
    made = Function(function.__name__)
    made.add(lambda: define(function, is_intrinsic=True))
    return made


@intrinsic
def take(scope, row, start, kind):
    return assemble(kind.thing, (index_array(scope, row, [Literal(at)]).read() for at in itertools.count(start.number)))


@intrinsic
def put(scope, row, results):
    floats = [value for value in flatten(scope.builder, results) if value.type._kind_ == "f"]
    for at, value in enumerate(floats):
        index_array(scope, row, [Literal(at)]).write(scope.builder.cast(value, row.type.dtype))


@intrinsic
def laid(scope, row, kind, *sizes):
    """A row of numbers, as an array of another element and shape."""
    shape, constant = [each.number for each in sizes], scope.builder.constant
    strides = [wp.types.type_size_in_bytes(kind.thing) * int(np.prod(shape[at + 1 :])) for at in range(len(shape))]
    return replace(
        row,
        type=ArrayType(kind.thing, len(shape)),
        data=flatten(scope.builder, row)[0],
        strides=[constant(each, wp.int64) for each in strides],
        shape=[constant(each, wp.int32) for each in shape],
        leading=(),
    )


@wp.func
def pair(x: wp.float64, y: wp.float64):
    return wp.vec2d(x, y)


class Case(NamedTuple):
    name: str
    inputs: dict[str, Any]
    """Each varied name, with its annotation."""
    code: str
    """Statements, then the results, with semicolons between."""
    kinds: tuple[Any, ...]
    is_tiled: bool = False


def concrete(annotation, kind):
    if isinstance(annotation, Pattern):
        return composite_type(annotation.family, tuple(size or 3 for size in annotation.shape), kind)
    return kind if annotation in (Float, Scalar) else annotation


def is_real(annotation):
    return getattr(getattr(concrete(annotation, wp.float32), "_scalar_", None), "_kind_", "") == "f"


def has_floats(annotation):
    return is_real(annotation) or any(
        has_floats(kind) for name, kind in getattr(annotation, "_members_", {}).items() if not name.startswith("_")
    )


def is_loose(definition):
    """Whether its signature leaves open what it takes."""
    kinds = [each.annotation for each in definition.parameters]
    return not kinds or any(each in (object, Any) or isinstance(each, ArrayType) for each in kinds)


def case_of(definition):
    name, inputs, lines, arguments, results = definition.name, {}, [], [], ["y"]
    for at, each in enumerate(definition.parameters):
        if is_real(each.annotation):
            inputs[f"p{at}"] = each.annotation
        elif each.annotation is wp.uint64:
            lines.append(f"p{at} = {'flow' if name.endswith('_v') else name.partition('_')[0]}")
        elif each.default is REQUIRED:
            number = {"sampling_mode": 1, "i": 0, "j": 1, "k": 2}.get(each.name, 3)
            lines.append(f"p{at} = wp.{each.annotation.__name__}({number})")
        else:
            lines.append(f"p{at} = wp.{each.annotation.__name__}({each.default if each.name == 'root' else 2})")
        arguments.append(f"p{at}")
        results += [f"p{at}"] * each.updated
    kinds = (wp.float32,)
    if any(map(is_generic, inputs.values())):
        has_rule = name in RULES or name.startswith("svd")
        is_complex = any(getattr(each, "family", "") == "complex" for each in inputs.values())
        kinds = (wp.float64, wp.float32, wp.float16) if has_rule and not is_complex else (wp.float64,)
    code = "; ".join([*lines, f"({', '.join([f'wp.{name}({chr(44).join(arguments)})', *results[1:]])},)"])
    return Case(definition.signature.partition(" ->")[0], inputs, code, kinds)


def written_case(shapes, code, kind=wp.float64, is_tiled=False):
    kinds = [Pattern("matrix" if shape[1:] else "vector", shape, Float) if shape else Float for shape in shapes]
    return Case(
        " ".join(re.findall(r"wp\.(\w+)\(", code)), dict(zip("abc", kinds, strict=False)), code, (kind,), is_tiled
    )


def varies(definition):
    gives = definition.returns is None or has_floats(definition.returns)
    return any(is_real(each.annotation) for each in definition.parameters) and (
        gives or any(each.updated and is_real(each.annotation) for each in definition.parameters)
    )


def overloads_of(function):
    """A form that writes its results to arguments only wraps the form that returns them, if there is one."""
    returning = [each for each in function.overloads if not any(parameter.updated for parameter in each.parameters)]
    return returning or function.overloads


DEFINITIONS = [each for name, function in BUILTINS.items() if name in wp.__all__ for each in overloads_of(function)]
LISTED = {*NO_GRADIENT.split(), *TESTED_APART.split()}
CASES = [
    *(case_of(each) for each in DEFINITIONS if not is_loose(each) and varies(each) and each.name not in LISTED),
    *(written_case(*each) for each in WRITTEN),
    *(written_case(*each, wp.float32) for each in WRITTEN_FOR_FLOAT32),
    *(written_case([(3, 3), (3, 3)], each, is_tiled=True) for each in WRITTEN_FOR_TILES),
]


def test_no_builtin_is_left_out():
    called = {name for case in CASES for name in re.findall(r"wp\.(\w+)\(", case.code)} | {"tile_store"}
    called |= {f"{name}_inplace" for name in called}  # Those that give a new tile are made of these.
    assert {each.name for each in DEFINITIONS if is_loose(each)} - called - LISTED == set()
    assert set(BUILTINS) >= LISTED and len(CASES) > 150


@pytest.fixture(scope="module")
def world(one_lane):
    """What the calls can name besides their inputs."""
    rng = np.random.default_rng(0)
    points = wp.array([[-2, -2, 1.5], [3, -2, 1.5], [3, 3, 1.5], [-2, 3, 1.5], [-4, 0, -3]], dtype=wp.vec3)
    mesh = wp.Mesh(points, wp.array([0, 1, 2, 0, 2, 3, 0, 3, 4, 0, 4, 1], dtype=int), wp.clone(points))
    volume, flow = (
        wp.Volume.load_from_numpy(rng.random((4, 4, 4, *more), np.float32), (1, 2, 3), 0.5) for more in ((), (3,))
    )
    numbered = wp.Volume.allocate_by_voxels(wp.array(list(np.ndindex(2, 2, 2)), dtype=wp.vec3i), 1.0)
    geometry = {"mesh": mesh, "volume": volume, "flow": flow, "numbered": numbered}
    arrays = {"parents": wp.array([-1, 0], dtype=int), "starts": wp.array([0, 1, 2], dtype=int)}
    yield {name: each.id for name, each in geometry.items()} | arrays


def runner(case, kind, world, kernel_of):
    """A function from rows of inputs to rows of results. Given the results' adjoints, it also gives the inputs'."""
    types = {f"T{name}": concrete(each, kind) for name, each in case.inputs.items()}
    starts = np.cumsum([0, *(int(np.prod(each._shape_)) for each in types.values())])
    *lines, results = case.code.split("; ")
    if case.is_tiled:
        before = ["a = wp.tile_reshape(wp.tile_load(x[i], 9), (3, 3))", "t = a * F(1.0)"]
        before += ["b = wp.tile_reshape(wp.tile_load(x[i], 9, 9), (3, 3))", "d = wp.tile_load(x[i], 3, 9)"]
        after = [f"at = 0\nfor each in ({results}):", "    line = wp.tile_reshape(each, (-1,))"]
        after += ["    wp.tile_store(result, line, at)", "    at += line.shape[0]"]
    else:
        before = [f"{name} = take(x[i], {start}, T{name})" for name, start in zip(case.inputs, starts, strict=False)]
        after = [f"put(result, ({results}))"]
    used = {name: each for name, each in world.items() if re.search(rf"\b{name}\b", case.code)}
    more = "".join(f", {name}: {'wp.uint64' if isinstance(x, int) else 'wp.array[int]'}" for name, x in used.items())
    names = {"F": kind, "Vector6": wp.vec(6, kind), "Matrix6": wp.mat((6, 6), kind), "pair": pair}
    names |= {"take": take, "put": put, "laid": laid}
    body = "\n".join(["i = wp.tid()", "result = out[i]", *before, *lines, *after])
    kernel = kernel_of(f"x: wp.array2d[F], out: wp.array2d[F]{more}", body, **types, **names)

    def run(rows, adjoints=None):
        x = wp.array(rows, dtype=kind, requires_grad=adjoints is not None)
        out = wp.zeros((len(rows), MOST_RESULTS), dtype=kind, requires_grad=adjoints is not None)
        launch, options = (wp.launch_tiled, {"block_dim": 3}) if case.is_tiled else (wp.launch, {})
        with wp.Tape() as tape:
            launch(kernel, len(rows), [x, out, *used.values()], **options)
        if adjoints is None:
            return out.numpy()
        tape.backward(grads={out: wp.array(adjoints, dtype=kind)})
        return out.numpy().astype(float), x.grad.numpy().astype(float)

    return run


def special_points(case, rng):
    """Each special value in every input at once, and in each alone; then mixes of them."""
    shapes = [concrete(each, wp.float32)._shape_ for each in case.inputs.values()]
    values = [special_values(shape, rng) for shape in shapes]
    names, count = list(values[0]), len(shapes)
    picks = [(name,) * count for name in names]
    picks += [
        (*[rest] * at, name, *[rest] * (count - at - 1)) for at in range(count) for name in names for rest in names[:2]
    ]
    picks = list(dict.fromkeys([*picks, *map(tuple, rng.choice(names, (24, count)).tolist())]))
    rows = [np.concatenate([each[name].ravel() for each, name in zip(values, pick, strict=True)]) for pick in picks]
    twins = np.concatenate([values[shapes.index(shape)]["usual"].ravel() for shape in shapes])
    return [*picks, "the same"], np.array([*rows, twins])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_at_special_inputs(case, world, kernel_of):
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    labels, points = special_points(case, rng)
    runs, widest = {kind: runner(case, kind, world, kernel_of) for kind in case.kinds}, case.kinds[0]
    (count, size), step = points.shape, KINDS[widest][0]
    exact = runs[widest](points)
    width = 1 + np.flatnonzero(exact.any(axis=0)).max(initial=0)

    def evaluate(moves):
        return runs[widest]((points + moves[:, None]).reshape(-1, size))[:, :width].reshape(-1, count, width)

    wanted = slopes(evaluate, size, step, np.finfo(widest._numpy_).eps, rng)
    assert wanted.exists.mean() > 0.15, "too little was compared"
    slope, reference = wanted.slope, exact[:, :width]
    for kind, run in runs.items():
        tolerance, limits = KINDS[kind][1], np.finfo(kind._numpy_)
        rows, adjoints = points.repeat(width, axis=0), np.tile(np.eye(width, MOST_RESULTS), (count, 1))
        adjoints *= exact.any(axis=0)  # Leaves out constants, such as the zeros of a triangular matrix.
        try:
            values, found = run(rows, adjoints)
        except wp.KernelError:  # It may refuse where there is no derivative.
            values, found = run(rows, adjoints * wanted.exists[0].reshape(-1, 1))
        values, found = values[::width, :width], found.reshape(count, width, size).transpose(2, 0, 1)
        with np.errstate(all="ignore"):
            steepest = abs(slope).max(axis=0)
            in_range = (abs(values - reference) <= tolerance * (1 + abs(reference))) & (steepest < limits.max / 2)
            right = abs(found - slope) <= wanted.error + tolerance * (steepest + 0.01)
        wrong = in_range & np.where(wanted.exists, ~right, wanted.is_finite & ~np.isfinite(found))
        assert not wrong.any(), "\n".join(
            f"{kind.__name__} {labels[row]}: result {result} by input {at} has "
            f"{found[at, row, result]}, not {slope[at, row, result]}"
            for at, row, result in np.argwhere(wrong)[:4]
        )
