"""Generic kernels, closures, and functions as values."""

import enum
from collections.abc import Callable
from typing import Any

import pytest

import treadle as wp


@wp.kernel
def scale(values: wp.array(dtype=Any), factor: Any):
    values[wp.tid()] = values[wp.tid()] * factor


@wp.overload
def scale(values: wp.array(dtype=int), factor: int): ...


def test_a_launch_finds_the_types_and_an_overload_fixes_them():
    points = wp.array([[1, 2, 3]], dtype=wp.vec3d)
    wp.launch(scale, 1, [points, wp.float64(2)])
    wp.launch(wp.overload(scale, {"values": wp.array[wp.vec3d], "factor": wp.float64}), 1, [points, 0.1])
    assert points.numpy().tolist() == [[2 * 0.1, 4 * 0.1, 6 * 0.1]]


@pytest.mark.parametrize("types", [[float], [float, float], {"factor": float}, {"size": int}, None])
def test_an_overload_that_does_not_fit_is_refused(types):
    with pytest.raises(TypeError):
        wp.overload(scale, types)


class Mode(enum.IntEnum):
    ONCE = 1
    TWICE = 2


@wp.func
def repeated(f: Callable, x: float, times: int):
    for _ in range(times):
        x = f(x)
    return x


def test_closures_made_in_a_loop_keep_their_own_values():
    def make(gain):
        @wp.func
        def amplify(x: float):
            return x * gain

        @wp.kernel
        def run(out: wp.array[float]):
            out[0] = repeated(amplify, 1.0, Mode.TWICE.value) + float(Mode.ONCE)

        return run

    out = wp.zeros(1)
    for gain, kernel in [(gain, make(gain)) for gain in (2.0, 3.0)]:
        wp.launch(kernel, 1, [out])
        assert out.numpy()[0] == gain * gain + 1


def test_functions_named_after_operators_serve_structs(load):
    text = """
    @wp.struct
    class Interval:
        low: float
        high: float

    @wp.func
    def add(a: Interval, b: Interval):
        return Interval(a.low + b.low, a.high + b.high)

    @wp.func
    def neg(a: Interval):
        return Interval(-a.high, -a.low)

    @wp.kernel
    def test(out: wp.array[wp.vec2]):
        total = Interval(1.0, 2.0) + -Interval(10.0, 20.0)
        total += total
        out[0] = wp.vec2(total.low, total.high)
    """
    out = wp.zeros(1, dtype=wp.vec2)
    wp.launch(load(text)["test"], 1, [out])
    assert out.numpy().tolist() == [[-38, -16]]
