import numpy as np
import pytest

import treadle as wp

f32 = np.float32
TEAMS = {"thread": 1, "warp": 32, "warpgroup": 128, "cta": 40}


@pytest.fixture
def helpers(load):
    return load("""
        @wp.func
        def below(i: int, j: int):
            return j < i

        @wp.func
        def mix(x: float, y: float, z: float):
            return x * x - y / z
    """)


def cases_for(x, y, m):
    """What each statement leaves in `out`, a matrix like x and y, or `line`, with a number for each of their rows."""
    i, j = np.indices(x.shape)
    return {
        "zero(out)": x * 0,
        "fill(out, 3)": x * 0 + 3,
        "memset(out, 2.5)": x * 0 + 2.5,
        "copy_async(out, x); T.wait()": x,
        "cast(whole, x); T.cast(out, whole)": np.trunc(x),
        "add(out, x, y[0])": x + y[0],
        "sub(out, 1.0, y)": 1 - y,
        "mul(out, x, y[:, :1])": x * y[:, :1],
        "fdiv(out, x, y)": x / y,
        "fma(out, x, 2.0, y)": 2 * x + y,
        "maximum(out, x, y)": np.maximum(x, y),
        "minimum(out, x, 1.0)": np.minimum(x, 1),
        "select(out, x, 0.0, below)": np.where(j < i, x, 0),
        "sqrt(out, x, scale=2.0, bias=y)": np.sqrt(2 * x + y),
        "exp2(out, x, bias=-1.0)": np.exp2(x - 1),
        "reciprocal(out)": x * 0 + 1 / 9,
        "silu(out, x, bias=-1.0)": (x - 1) / (1 + np.exp(1 - x)),
        "sum(line, x, axes=1, accum=True)": x.sum(1) + 9,
        "max(line, x)": x.max(1),
        "min(line[:1], x, axes=(0, 1))": f32([x.min(), 9, 9]),
        "reduce_negate(line, x, reduce_op='max')": -x.max(1),
        "binary_reduce(spare, line, x, y, 'mul', 'sum')": (x * y).sum(1),
        "unary_reduce(spare, line, x, wp.tx.exp, wp.tx.sum, scale=-1.0)": np.exp(-x).sum(1),
        "binary_chain(out, x, 2.0, y, 'mul', 'sub', True)": y - 2 * x,
        "compose_op(out, mix, x, y, 4.0)": x * x - y / 4,
        "gemm(out, m, x, y, True, alpha=2.0, beta=0.5)": 2 * m.T @ x + 0.5 * y,
        "gemm_async(out, m, x, accum=True); T.wait()": m @ x + 9,
        "permute_layout(turned, x, (1, 0)); T.gemm(out, m, turned, transpose_B=True)": m @ x,
    }


@pytest.mark.parametrize("level", TEAMS)
def test_every_operation_on_slices_of_arrays(run, random, helpers, level):
    compare_on_slices(run, random, helpers, level)


def test_every_operation_by_the_warps_of_a_gpu(gpu, run, random, helpers):
    compare_on_slices(run, random, helpers, "warp")


def compare_on_slices(run, random, helpers, level):
    count, width = 1 if level == "cta" else 2, 2 if level == "thread" else 37
    threads = count * TEAMS[level]
    xs, ys, ms = random(count, 3, width), random(count, 3, width), random(count, 3, 3)
    wanted = [cases_for(*each) for each in zip(xs, ys, ms, strict=True)]
    body = f"n = wp.tid() // {TEAMS[level]}\nx, y, m = xs[n], ys[n], ms[n]"
    body += "\nspare, whole, turned = spares[n], wholes[n], turns[n]"
    for at, text in enumerate(wanted[0]):
        body += f"\nout, line = outs[{at}, n], lines[{at}, n]\nT.{text}"
    found = run(
        body, threads=threads, block_dim=threads, names={**helpers, "T": getattr(wp.tx, level)}, xs=xs, ys=ys, ms=ms,
        spares=xs * 0, wholes=xs.astype(np.int32) * 0, turns=xs.transpose(0, 2, 1).copy() * 0,
        outs=np.full((len(wanted[0]), *xs.shape), 9, f32), lines=np.full((len(wanted[0]), count, 3), 9, f32),
    )  # fmt: skip
    for at, text in enumerate(wanted[0]):
        values = np.stack([each[text] for each in wanted])
        np.testing.assert_allclose(found["outs" if values.ndim == 3 else "lines"][at], values, 2e-5, 1e-6, err_msg=text)


def test_every_operation_on_tiles(device, run, random, helpers):
    x, y, m = random(3, 37), random(3, 37), random(3, 3)
    wanted = cases_for(x, y, m)
    body = """x, y, m = wp.tile_load(xs, (3, 37)), wp.tile_load(ys, (3, 37)), wp.tile_load(ms, (3, 3))
spare, whole = wp.scratch_array((3, 37)), wp.scratch_array((3, 37), int)
turned = T.reshape(wp.scratch_array(111), (37, 3))"""
    for at, (text, value) in enumerate(wanted.items()):
        name = "out" if value.ndim == 2 else "line"
        body += f"\n{name} = wp.tile_full({value.shape}, 9.0)\nT.{text}\nT.copy({name}s[{at}], {name})"
    outs, lines = np.zeros((len(wanted), 3, 37), f32), np.zeros((len(wanted), 3), f32)
    found = run(body, block_dim=40, names={**helpers, "T": wp.tx.cluster}, xs=x, ys=y, ms=m, outs=outs, lines=lines)
    for at, (text, value) in enumerate(wanted.items()):
        np.testing.assert_allclose(found["outs" if value.ndim == 2 else "lines"][at], value, 2e-5, 1e-6, err_msg=text)


def test_warps_take_different_parts_and_paths_even_when_one_is_short(device, run, random):
    a = random(3, 45)
    found = run(
        """
        w, s = wp.tid() // 32, wp.scratch_array((3, 45))
        if w == 1:
            wp.tx.warp.fill(s[w], 5.0)
        else:
            wp.tx.copy(s[w], a[w], scope="warp")
            wp.tx.warp.mul(s[w], s[w], 2.0)
        wp.tx.cta.permute_layout(b, s, order=(1, 0))
        """,
        threads=70, block_dim=96, a=a, b=np.zeros((45, 3), f32),
    )  # fmt: skip
    np.testing.assert_array_equal(found["b"].T, [2 * a[0], np.full(45, 5), 2 * a[2]])
