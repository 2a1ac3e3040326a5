"""A function is translated once and a long builtin compiled once, and neither changes a result or an error."""

import threading

import numpy as np
import pytest

import treadle as wp
from treadle.frontend import calls
from treadle.frontend.statements import Statements
from treadle.hosting import Cancellation
from treadle.ir import program as ir
from treadle.runtime.cpu import tiers

POINTS = np.random.default_rng(5).uniform(-1, 1, (70, 3)).astype(np.float32)
DRIFT = """
    i = wp.tid()
    p = points[i]
    if i % 3 != 0:
        p += wp.curlnoise(wp.uint32(SEED), p, wp.uint32(1 + i % 2))
        hit = wp.mesh_query_point(mesh, p, 1.5)
        if hit.result:
            p = hit.sign * wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v)
    points[i] = p + wp.vec3(wp.noise(wp.uint32(3), wp.vec3(0.3, 0.4, float(points.shape[0]))))
"""


def callees_of(kernel):
    return {op.callee for op in ir.walk(kernel._only_instance.lowered().program.body) if ir.is_outlined(op)}


@pytest.fixture(autouse=True)
def always_translated(monkeypatch):
    monkeypatch.setattr("treadle.runtime.kernel.snapshot_of", lambda *given: None)


def test_kernels_share_their_callees_and_get_the_bits_of_expanded_code(kernel_of, monkeypatch):
    corners = wp.array(np.eye(4, 3), dtype=wp.vec3)
    mesh = wp.Mesh(corners, wp.array([0, 1, 2, 0, 3, 1, 1, 3, 2, 0, 2, 3], dtype=int))

    def drifted(seed):
        kernel, points = (
            kernel_of("points: wp.array[wp.vec3], mesh: wp.uint64", DRIFT, SEED=seed),
            wp.array(POINTS, dtype=wp.vec3),
        )
        wp.launch(kernel, len(points), [points, mesh.id])
        return callees_of(kernel), points.numpy().tobytes()

    callees, result = drifted(1)
    monkeypatch.setattr(tiers, "SHARE_TO_WAIT", 1e9)
    assert len(callees) >= 3 and drifted(1) == (callees, result) and drifted(2)[0] == callees
    monkeypatch.setattr(calls.FrontEnd, "inline", Statements.inline)
    assert drifted(1) == (set(), result)


def test_an_endless_callee_can_be_cancelled(kernel_of):
    body = "out[wp.tid()] = wp.curlnoise(wp.uint32(1), out[wp.tid()], wp.uint32(octaves))"
    kernel, out = kernel_of("out: wp.array[wp.vec3], octaves: int", body), wp.zeros(3, dtype=wp.vec3)
    wp.launch(kernel, 3, [out, 1])
    with Cancellation() as token, pytest.raises(wp.Cancelled):
        threading.Timer(0.01, token.cancel).start()
        wp.launch(kernel, 3, [out, 2**31 - 1])
    assert callees_of(kernel)


CHAIN = """
    @wp.func
    def pick(values: wp.array[int], at: int):
        values[0] += 1
        return values[at] // at
    @wp.kernel
    def test(values: wp.array[int], a: int, b: int, c: int):
        values[1] = pick(values, a) + pick(values, b)
        values[2] = pick(values, c) + wp.abs(values[0] % (c - 2))
"""


def test_a_function_is_translated_twice_at_most_and_faults_keep_their_lines(load, monkeypatch):
    run, names = Statements.run, []
    monkeypatch.setattr(Statements, "run", lambda self, given: names.append(self.definition.name) or run(self, given))
    kernel, values = load(CHAIN)["test"], wp.array([0, 0, 0, 30, 40], dtype=int)
    wp.launch(kernel, 1, [values, 3, 4, 4])
    assert (values.numpy().tolist(), names.count("pick")) == ([3, 20, 11, 30, 40], 2)
    for last, line, message in ((9, 4, "index 9 is out of range for values"), (0, 4, "by zero"), (2, 8, "by zero")):
        with pytest.raises(wp.KernelError, match=message) as caught:
            wp.launch(kernel, 1, [values, 3, 4, last])
        assert caught.value.span.line == line


def test_each_call_of_a_builtin_is_blamed_on_its_own_line(kernel_of):
    body = "".join(f"out[0] += wp.pnoise(wp.uint32(1), out[0], {period})\n" for period in "ab")
    kernel = kernel_of("out: wp.array[float], a: int, b: int", body)
    for periods, line in (((0, 1), 3), ((1, 0), 4)):
        with pytest.raises(wp.KernelError) as caught:
            wp.launch(kernel, 1, [wp.zeros(1), *periods])
        assert caught.value.span.line == line
