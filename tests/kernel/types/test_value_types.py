"""Vectors, matrices and transforms in plain Python, and the builtins that Warp 1.20 cannot vouch for."""

import copy
import pickle

import numpy as np
import pytest

import treadle as wp


def test_a_transform_has_a_translation_and_a_rotation():
    turn = wp.quat_from_axis_angle((0.0, 0.0, 1.0), wp.HALF_PI)
    moved = wp.transform((1, 2, 3), q=turn)
    assert (wp.transform(), moved.p, moved.q) == (wp.transform_identity(), (1, 2, 3), turn)
    assert list(wp.transform_point(moved * moved, [1, 0, 0])) == pytest.approx([-2, 3, 6], abs=1e-6)
    wp.transform_set_translation(moved, wp.vec3())
    assert moved == wp.transform(q=turn)


def test_parts_of_a_transform_can_be_assigned_in_an_array(kernel_of):
    out = wp.zeros(1, dtype=wp.transformd)
    body = "t = wp.transform_identity(wp.float64)\nt.q.x = 0.5\nout[0].q = t.q\nout[0].p += wp.vec3d(1.0, 2.0, 3.0)"
    wp.launch(kernel_of("out: wp.array[wp.transformd]", body), 100, [out])
    assert out.numpy().tolist() == [[100, 200, 300, 0.5, 0, 0, 1]]


@pytest.mark.parametrize("value", [wp.vec3h(1, 2, 3), wp.mat((2, 3), int)(*range(6)), wp.transform(), wp.complex64(1j)])
def test_values_survive_copying_and_pickling(value):
    for again in (copy.copy(value), copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert type(again) is type(value) and again == value and again is not value


def test_operators_wrap_as_in_kernels_and_yield_to_numpy():
    assert (wp.uint8(200) << wp.uint8(1), wp.uint8(200) << 1, ~wp.uint8(1)) == (144, 400, 254)
    assert wp.vec2i(5, 6) & wp.vec2i(3) == (1, 2)
    assert (np.array([[1, 0], [1, 1]]) @ wp.vec2(1, 2)).tolist() == [1, 3]


def test_sequences_stand_for_vectors_and_matrices_in_calls():
    assert (wp.length((3, 4)), wp.trace([[1, 2], [3, 4]]), wp.length_sq(np.array([0.1, 0]))) == (5, 5, 0.1 * 0.1)
    with pytest.raises(TypeError, match="cross"):
        wp.cross((1, 2), "ab")


def test_questions_about_types():
    assert wp.types.types_equal(float, wp.float32) and not wp.types.types_equal(wp.quat, wp.vec4)
    assert (wp.types.type_size(wp.spatial_matrix), wp.types.type_size_in_bytes(wp.transformh)) == (36, 14)
    for kind in (*wp.types.scalar_types, wp.bool, wp.complex64):
        assert wp.dtype_from_numpy(wp.dtype_to_numpy(kind)) is kind


def test_periodic_noise_repeats_below_zero_too(mapped):
    x = np.arange(-64, 64, dtype=np.float32) / 8
    found = mapped("wp.pnoise(wp.rand_init(1), a, 4)", float, x)
    assert found.any() and np.array_equal(found[:-32], found[32:])


def test_opposite_directions_have_a_rotation_between_them():
    for direction in (wp.vec3(1, 0, 0), wp.vec3(0, 0, 2), wp.vec3(1, 2, 3)):
        turned = wp.quat_rotate(wp.quat_between_vectors(direction, -direction), direction)
        assert list(turned) == pytest.approx(list(-direction), abs=1e-5)


@pytest.mark.parametrize("pitch", [wp.HALF_PI, -wp.HALF_PI])
def test_euler_angles_hold_at_gimbal_lock(pitch):
    q = wp.quat_rpy(0.3, pitch, -0.8)
    assert abs(wp.dot(q, wp.quat_rpy(*wp.quat_to_rpy(q)))) == pytest.approx(1, abs=1e-6)


def test_a_perceptron_layer(load):
    text = """
    @wp.kernel
    def test(w: wp.array2d[float], b: wp.array[float], x: wp.array2d[float], out: wp.array2d[float]):
        wp.mlp(w, b, wp.tanh, wp.tid(), x, out)
    """
    w, b, x = (np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in ((3, 5), 3, (5, 40)))
    out = wp.zeros((3, 40))
    wp.launch(load(text)["test"], 40, [w, b, x, out])
    np.testing.assert_allclose(out.numpy(), np.tanh(w @ x + b[:, None]), atol=1e-6)


def test_the_jacobian_and_mass_of_a_chain(kernel_of):
    parameters = "S: wp.array[wp.spatial_vector], up: wp.array[int], at: wp.array[int], I: wp.array[wp.spatial_matrix]"
    body = """
    I[1] = wp.spatial_adjoint(wp.mat33(2.0), wp.mat33(3.0))
    wp.spatial_jacobian(S, up, at, 0, 2, 0, J)
    wp.spatial_mass(I, 0, 2, 0, M)
    """
    motions, inertias = np.arange(18, dtype=np.float32).reshape(3, 6), np.ones((2, 6, 6), np.float32)
    jacobian, mass = np.zeros((12, 3), np.float32), np.zeros((12, 12), np.float32)
    given = [motions, np.int32([-1, 0]), np.int32([0, 1, 3]), inertias, jacobian.ravel(), mass.ravel()]
    wp.launch(kernel_of(parameters + ", J: wp.array[float], M: wp.array[float]", body), 1, given)
    assert np.array_equal(jacobian, np.vstack([motions.T * [1, 0, 0], motions.T]))
    assert np.array_equal(mass, np.kron([[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 2, 0], [0, 0, 3, 2]], np.ones((3, 3))))


def test_a_timer_records_and_prints(capsys):
    times = {}
    with wp.ScopedTimer("step", dict=times) as timer, wp.ScopedTimer("off", active=False):
        pass
    assert times == {"step": [timer.elapsed]}
    assert capsys.readouterr().out == f"step took {timer.elapsed:.2f} ms\n"
