import warnings

import pytest

import treadle as wp

QUESTIONS = [name for name in wp.types.__all__ if name.startswith("is_")]


def test_questions_about_values_get_warps_answers():
    warp = pytest.importorskip("warp")

    def answers(library):
        values = [1, 1.0, True, "a", library.int8(1), library.float64(1), library.bool(1), library.vec3()]
        values += [library.mat22(), library.quat(), library.transform(), library.array(dtype=int), library.array[int]]
        values += [int, bool, library.vec3, library.array, library.indexedarray]
        names = [*QUESTIONS, "type_is_array", "type_is_composite", "type_is_value"]
        return {name: [bool(getattr(library.types, name)(each)) for each in values] for name in names}

    assert answers(wp) == answers(warp)


def test_an_integer_argument_that_does_not_fit_wraps_as_in_warp_and_warns(kernel_of):
    kernel, out = kernel_of("n: wp.uint8, out: wp.array[int]", "out[0] = int(n)"), wp.zeros(1, dtype=int)
    for given, taken, warned in [(255, 255, 0), (-1, 255, 0), (1000, 232, 1), (-129, 127, 1), (2**70, 0, 1)]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            wp.launch(kernel, 1, [given, out])
        assert out.numpy()[0] == taken
        assert [f"became {taken}" in str(each.message) for each in caught] == [True] * warned
