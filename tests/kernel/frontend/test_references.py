import numpy as np
import pytest

import treadle as wp


@wp.struct
class Body:
    place: wp.vec3
    hits: int


@wp.func
def grow(x: wp.ref[float], times: int):
    for step in range(times):
        if step == 3:
            return
        x *= 2.0


@wp.func
def add_twice(a: wp.ref[float], b: wp.ref[float]):
    a += b
    a += b


@wp.func
def bump(body: wp.ref[Body], axis: int):
    body.hits += 1
    grow(body.place[axis], body.hits)


def test_a_reference_reaches_variables_their_parts_and_elements():
    @wp.kernel
    def kernel(bodies: wp.array[Body], out: wp.array[wp.vec3]):
        i = wp.tid()
        own = bodies[i]
        for _ in range(i):
            bump(own, i % 3)
        bump(axis=0, body=bodies[i])
        out[i] = own.place

    bodies, out = wp.array([Body(wp.vec3(1.0), 0)] * 6), wp.zeros(6, dtype=wp.vec3)
    wp.launch(kernel, 6, [bodies, out])
    expected = np.ones((6, 3))
    for i in range(6):
        expected[i, i % 3] = 2 ** sum(min(hits, 3) for hits in range(1, i + 1))
    assert out.numpy().tolist() == expected.tolist()
    assert bodies.numpy()["place"].tolist() == [[2, 1, 1]] * 6


def test_two_references_to_one_place_see_each_other():
    @wp.kernel
    def kernel(a: wp.array[float], out: wp.array[wp.vec2]):
        i = wp.tid()
        v = wp.vec2(1.0, 10.0)
        add_twice(v[0], v[i])
        add_twice(a[i], a[i])
        out[i] = v

    a, out = wp.ones(2), wp.zeros(2, dtype=wp.vec2)
    wp.launch(kernel, 2, [a, out])
    assert out.numpy().tolist() == [[4, 10], [21, 10]]
    assert a.numpy().tolist() == [4, 4]


def test_a_gradient_passes_through_a_reference():
    @wp.kernel
    def kernel(a: wp.array[float], out: wp.array[float]):
        i = wp.tid()
        x = a[i] * a[i]
        grow(x, i)
        out[i] = x

    a, out = wp.full(5, 3.0, requires_grad=True), wp.zeros(5, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 5, [a, out])
    tape.backward(grads={out: wp.ones(5)})
    assert a.grad.numpy().tolist() == [6, 12, 24, 48, 48]


@pytest.mark.parametrize("call", ["set(1.0)", "set(a[0] + 1.0)", "set(wp.vec2(a[0]).x)", "set(*(a[0],))"])
def test_a_reference_needs_a_place(load, call):
    text = f"@wp.func\ndef set(x: wp.ref[float]):\n    x = 1.0\n@wp.kernel\ndef test(a: wp.array[float]):\n    {call}"
    with pytest.raises(wp.CompileError, match=r"x is a wp\.ref, so it needs a variable"):
        wp.launch(load(text)["test"], 1, [wp.zeros(1)])


def test_only_kernel_code_passes_a_reference(kernel_of):
    with pytest.raises(wp.CompileError, match=r"only a @wp\.func can take"):
        kernel_of("x: wp.ref[float]", "pass")
    with pytest.raises(wp.CompileError, match="only kernel code can call it"):
        grow(1.0, 1)


def test_two_functions_cannot_differ_only_by_a_reference(load):
    with pytest.raises(wp.CompileError, match=r"differ only by wp\.ref"):
        load("@wp.func\ndef f(x: float):\n    pass\n@wp.func\ndef f(x: wp.ref[float]):\n    pass")
