"""Each thread's own code among tile operations, scratch memory, control flow, and what goes wrong."""

import threading

import numpy as np
import pytest

import treadle as wp
from treadle import hosting
from treadle.codegen import emitter

f32, i32 = np.float32, np.int32


def test_a_plain_launch_falls_into_blocks_of_which_the_last_is_short(device, run, random):
    a = random(5, 31, 3)
    found = run(
        """
        i, j = wp.tid()
        t = wp.tile(a[i, j])
        b[i, j] = wp.untile(t * 2.0)
        least[i, j] = wp.tile_min(wp.tile(a[i, j][0]) + 1.0)[0] + wp.tile_min(t)[0]
        """,
        threads=(5, 31), block_dim=48, a=wp.array(a, dtype=wp.vec3), b=wp.zeros((5, 31), wp.vec3), least=a[..., 0],
    )  # fmt: skip
    np.testing.assert_array_equal(found["b"], 2 * a)
    blocks = np.split(a.reshape(-1, 3), [48, 96, 144])
    wanted = np.concatenate([np.full(len(each), each[:, 0].min() + 1 + each.min()) for each in blocks])
    np.testing.assert_array_equal(found["least"].ravel(), wanted)


def test_the_last_index_of_a_tiled_launch_is_the_thread_and_every_thread_runs(device, run):
    body = "i, n = wp.tid()\na[i, n] = 100 * i + n + wp.block_dim()\nwp.atomic_add(count, i, 1)"
    found = run(body, dim=3, block_dim=37, a=np.zeros((3, 37), i32), count=np.zeros(3, i32))
    np.testing.assert_array_equal(found["a"], 100 * np.arange(3)[:, None] + np.arange(37) + 37)
    assert found["count"].tolist() == [37] * 3


def test_a_tree_reduction_in_scratch_memory(device, run, random):
    a = random(200)
    found = run(
        """
        n, part = wp.thread_in_block(), wp.scratch_array(wp.block_dim(), float)
        part[n] = a[wp.tid()]
        wp.block_barrier()
        half = wp.block_dim() // 2
        while half > 0:
            if n < half:
                part[n] += part[n + half]
            wp.block_barrier()
            half //= 2
        if n == 0:
            sums[wp.tid() // wp.block_dim()] = part[0]
        """,
        threads=200, block_dim=128, a=a, sums=np.zeros(2, f32),
    )  # fmt: skip
    np.testing.assert_allclose(found["sums"], [a[:128].sum(), a[128:].sum()], rtol=1e-6)


def test_a_barrier_orders_arrays_too_and_threads_may_leave_before_it(device, run):
    found = run(
        """
        n = wp.tid()
        if n >= 70:
            return
        own = 0
        for step in range(n % 4):
            a[n] += 1
            wp.block_barrier()
            own += a[69 - n]
            wp.block_barrier()
        b[n] = own
        """,
        threads=96, block_dim=96, a=np.zeros(70, i32), b=np.zeros(70, i32),
    )  # fmt: skip
    assert found["b"].tolist() == [sum(min(s + 1, (69 - n) % 4) for s in range(n % 4)) for n in range(70)]


def test_scratch_of_any_rank_and_for_each_thread(device, run):
    found = run(
        """
        i, n = wp.tid()
        shared, own = wp.scratch_array((2, 1, 2, 3, 40), wp.vec2i), wp.scratch_array((2, 3), int, per_thread=True)
        for k in range(n % 5):
            own[1, k % 3] += n
        shared[1, 0, 1, 2, n] = wp.vec2i(own[1, 0], own[0, 0] + wp.scratch_size((3, 7), wp.float64))
        wp.block_barrier()
        a[i, n] = shared[1, 0, 1, 2, 39 - n, 0] + shared[1, 0, 1, 2][n][1] + shared[0, 0, 0, 0, n].x
        """,
        dim=2, block_dim=40, a=np.zeros((2, 40), i32),
    )  # fmt: skip
    assert found["a"].tolist() == [[n * len(range(0, n % 5, 3)) + 192 for n in range(39, -1, -1)]] * 2
    assert wp.scratch_size((3, 7), wp.float64) == 192


def test_tiles_are_values_through_loops_branches_and_functions(device, run, load):
    scaled = load("""
        @wp.func
        def scaled(t: wp.tile[float, 5], negate: bool) -> wp.tile(dtype=float, shape=(5,)):
            if negate:
                return -t
            t[0] = 50.0
            return t * 2.0
    """)["scaled"]
    found = run(
        """
        i = wp.tid()
        x, y = wp.tile_arange(5), wp.tile_ones(5)
        for k in range(i + 1):
            x, y = y, x + y
            if k == 3:
                break
            last = x * 10.0
        if i == 1:
            rare = y
        wp.tile_store(a[i], scaled(x, i % 2 == 0) + last + rare + x)
        """,
        dim=6, names={"scaled": scaled}, a=np.zeros((6, 5), f32),
    )  # fmt: skip
    for i in range(6):
        x, y = np.arange(5.0), np.ones(5)
        for k in range(min(i + 1, 4)):
            x, y = y, x + y
            if k < 3:
                last = x * 10
        if i % 2:
            x[0] = 50
        np.testing.assert_array_equal(found["a"][i], (2 * x if i % 2 else -x) + last + y * (i == 1) + x)


def test_values_that_threads_happen_to_agree_on_can_steer_tiles(device, run, random):
    a = random(3, 8)
    found = run(
        """
        row, own = wp.tid() // 16, float(wp.tid())
        for k in range(row):
            own += wp.tile_sum(wp.tile_load(a, (1, 8), (k, 0)))[0]
        b[wp.tid()] = own
        """,
        threads=48, block_dim=16, a=a, b=np.zeros(48, f32),
    )  # fmt: skip
    np.testing.assert_allclose(found["b"], np.arange(48) + np.repeat([0, a[0].sum(), a[:2].sum()], 16), rtol=1e-6)


def test_threads_that_outlive_a_fault_follow_no_address_that_was_never_written(gpu, run, load):
    holder = load("@wp.struct\nclass Holder:\n    values: wp.array[float]")["Holder"]
    body = "wp.tile_store(a, wp.tile_load(holders[wp.tid() // 8 + 1].values, 8))"
    with pytest.raises(wp.KernelError, match="index 1 is out of range for holders"):
        run(body, threads=3, block_dim=8, a=np.zeros(8, f32), holders=wp.zeros(1, holder))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a[0, 0] = t[n]", "index 4 is out of range for a tile's axis of size 4"),
        ("t[at[0]] = 1.0\nwp.tile_store(a[0], t)", "index 9 is out of range"),
        ("wp.tile_store(a[at[0]], t)", "index 9 is out of range for a"),
        ("wp.tile_store(a[0], wp.tile_view(t, (at[0],), (2,)))", "2 elements from 9 do not fit"),
        ("if n < 3:\n    wp.tile_store(a[0], t)", "must all reach this tile operation"),
        ("wp.tile_store(a[0], t, offset=n)", "the same arguments"),
        ("wp.tx.cta.copy(t, a[0])", "an axis of size 8 where 4 is needed"),
    ],
)
def test_faults_name_their_line(device, run, body, message):
    with pytest.raises(wp.KernelError, match=message) as caught:
        run(f"n, t = wp.thread_in_block(), wp.tile_ones(4)\n{body}", block_dim=5, a=np.zeros((2, 8), f32), at=i32([9]))
    assert caught.value.span.line in (4, 5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("wp.tile_zeros(a.shape[0])", "known when the kernel is compiled"),
        ("wp.tile_zeros((0, 2))", "cannot have the shape"),
        ("wp.tile_zeros((100000, 100000))", "too large"),
        ("t + wp.tile_ones(3)", "differ in shape"),
        ("wp.tile_matmul(t, t, wp.tile_zeros((3, 3)))", "does not give"),
        ("wp.tile_store(a, wp.tile_zeros(4, int))", "does not take"),
        ("wp.tile_load(a, 4, (0, 0))", "needs 1 offsets"),
        ("t[2, 0]", "out of range"),
        ("wp.tile_broadcast(t[0], (2, 3))[0, 0] = 1.0", "read-only"),
        ("wp.untile(t)", "does not end in the block's size"),
        ("wp.tile_fft(t)", "no Fourier transform"),
        ("wp.tile_sum(a)", "must be a tile"),
        ("wp.tile_map(wp.tile_sum, t)", "must be a tile"),
        ("for k in range(a.shape[0]):\n    t = t[0]", "changes type"),
        ("wp.tx.warpgroup.zero(t)", "does not divide into warpgroups"),
        ("wp.tx.cta.add(t, t, wp.tile_ones(2))", "an axis of size 2 where 3 is needed"),
    ],
)
def test_mistakes_are_compile_errors(run, body, message):
    with pytest.raises(wp.CompileError, match=message):
        run(f"t = wp.tile_ones((2, 3))\n{body}", a=np.zeros(8, f32))


@pytest.mark.parametrize("block_dim", [0, 1025, 2.0, True])
def test_bad_block_sizes(run, block_dim):
    with pytest.raises(wp.LaunchError, match="block_dim"):
        run("a[0] = wp.block_dim()", block_dim=block_dim, a=i32([0]))


def test_asking_for_more_scratch_than_the_device_has(device, run):
    body = "s = wp.scratch_array(SIZE, int)\ns[-1] = 3\na[0] = s[a[0] - 1]"
    words = wp.scratch_limit() // 4
    assert run(body, block_dim=256, names={"SIZE": words}, a=i32([0]))["a"] == [3]
    with pytest.raises(wp.LaunchError, match=f"needs {4 * words + 64:,} bytes of scratch memory"):
        run(body, names={"SIZE": words + 1}, a=i32([0]))


def test_tiles_that_are_never_in_use_together_share_memory(run):
    size = wp.scratch_limit() // 10
    body = f"x = wp.tile_load(a, {size})\n" + "x = x + 1.0\n" * 4 + "wp.tile_store(a, x)"
    assert run(body, a=np.zeros(3, f32))["a"].tolist() == [4] * 3


def test_an_endless_block_can_be_cancelled(device, run, monkeypatch):
    monkeypatch.setattr(emitter, "WORK_BETWEEN_POLLS", 1000)  # The interpreter is slow.
    token = hosting.Cancellation()
    timer = threading.Timer(0.5, token.cancel)
    timer.start()
    with pytest.raises(wp.Cancelled), token:
        run("t = wp.tile_ones((4, 4))\nwhile t[0, 0] > 0.0:\n    t = t @ t * 0.25\na[0] = 1.0", a=f32([0]))
    timer.join()


def test_sums_do_not_depend_on_the_number_of_threads(run, random, thread_count):
    a, found = random(512, 512), []
    for count in (1, 2):
        thread_count(count)
        body = "wp.tile_atomic_add(total, wp.tile_load(a, (2, 512), (2 * wp.tid(), 0)) * 0.1)"
        found.append(run(body, dim=256, a=a, total=np.zeros((2, 512), f32))["total"])
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], a.reshape(256, 2, 512).sum(0) * 0.1, rtol=1e-5)


def test_a_kept_launch_keeps_its_block_size(prepare):
    kernel, arrays = prepare("a[0] = wp.block_dim()", {"a": i32([0])})
    wp.launch_tiled(kernel, dim=[1], inputs=[arrays["a"]], block_dim=7, record_cmd=True).launch()
    assert arrays["a"].numpy() == [7]
    assert hosting.compile_kernel(kernel, [wp.array[int]], block_dim=7).cooperates
