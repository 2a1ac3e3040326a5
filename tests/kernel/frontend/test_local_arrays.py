import numpy as np
import pytest

import treadle as wp
from treadle.runtime.launch import launch_on


@wp.func
def insert(line: wp.array[float], count: int, value: float):
    at = count
    while at > 0 and line[at - 1] > value:
        line[at] = line[at - 1]
        at -= 1
    line[at] = value


@wp.func
def squares(x: float) -> wp.fixedarray(shape=3, dtype=wp.vec2):
    made = wp.zeros(3, dtype=wp.vec2)
    for k in range(3):
        made[k].y += x * x * float(k)
    return made


@wp.kernel
def sort_rows(rows: wp.array2d[float], out: wp.array2d[float]):
    i = wp.tid()
    table = wp.zeros((2, 7))
    line = table[i % 2, ::-1]
    for j in range(rows.shape[1]):
        insert(line, j, rows[i, j])
    for j in range(rows.shape[1]):
        out[i, j] = table[i % 2, 6 - j] + table[1 - i % 2, j]


def test_each_thread_sorts_in_its_own_array(processors):
    rows = np.random.default_rng(0).random((37, 6), np.float32)
    for processor in processors[::3]:
        out = wp.zeros(rows.shape)
        launch_on(processor, sort_rows, 37, [wp.array(rows), out])
        assert np.array_equal(out.numpy(), np.sort(rows))
    assert ".local" not in sort_rows.ptx()


def test_a_gradient_passes_through_local_arrays():
    @wp.kernel
    def kernel(a: wp.array[float], passes: int, out: wp.array[float]):
        i = wp.tid()
        total = wp.empty(1)
        for _ in range(passes):
            fresh = squares(a[i])
            if i == 2:
                fresh = squares(2.0 * a[i])
            wp.atomic_add(total, 0, fresh[i].y)
        out[i] = total[-1]

    a, out = wp.full(3, 3.0, requires_grad=True), wp.zeros(3, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 3, [a, 2, out])
    tape.backward(grads={out: wp.ones(3)})
    assert out.numpy().tolist() == [0, 18, 144]
    assert a.grad.numpy().tolist() == [0, 12, 96]


def test_local_arrays_work_beside_tiles_and_from_python(kernel_of):
    body = """
    i = wp.tid()
    own = wp.zeros(4, dtype=int)
    own[0] = 1
    if own[0] == 1:
        own[i % 4] += i
    a[i] = wp.tile_sum(wp.tile(own[1]))[0]
    """
    a = wp.zeros(8, dtype=int)
    wp.launch(kernel_of("a: wp.array[int]", body), 8, [a], block_dim=8)
    assert a.list() == [6] * 8
    assert wp.func(lambda x, k: squares(x)[k].y)(3.0, 2) == 18


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        ("b = wp.zeros(3)\nb[len(a)] = 1.0", wp.KernelError, "index 4 is out of range for a local array, which has 3"),
        ("b = wp.zeros(len(a))", wp.CompileError, "known when the kernel is compiled"),
        ("b = wp.zeros((100, 100))", wp.CompileError, "at most 4096 numbers"),
        ("b = wp.zeros(3)\nif len(a) > 1:\n    b = a\nb[0] = 1.0", wp.CompileError, "cannot share a variable"),
        ("held[0].values = wp.zeros(3)", wp.CompileError, "cannot be stored in another array"),
        ("wp.tile_store(wp.zeros(4), wp.tile_load(a, shape=4))", wp.CompileError, "by a tile operation"),
    ],
)
def test_misuse_of_a_local_array_is_caught(kernel_of, body, error, words):
    @wp.struct
    class Holder:
        values: wp.array[float]

    kernel = kernel_of("a: wp.array[float], held: wp.array[Holder]", body, Holder=Holder)
    with pytest.raises(error, match=words):
        wp.launch(kernel, 1, [wp.zeros(4), wp.zeros(1, dtype=Holder)])


def test_an_axis_that_an_array_lacks_has_size_zero_and_a_view_may_change_rank(kernel_of):
    a = wp.zeros((2, 3), dtype=int)
    wp.launch(kernel_of("a: wp.array2d[int]", "a = a[1]\na[0] = a.shape[0] + 10 * a.shape[3]"), 1, [a])
    assert a.numpy()[1, 0] == 3


def test_static_measures_values_that_are_not_known(mapped):
    assert mapped("wp.static(len(a) * 2)", int, np.ones((1, 3), np.float32), types=[wp.vec3]) == [6]
