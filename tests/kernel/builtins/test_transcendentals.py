"""Each function keeps the error that its help states, over every kind of float, against wider arithmetic."""

import decimal
import functools
import math
import re

import numpy as np
import pytest

import treadle as wp

REFERENCES = {
    name: getattr(np, name)
    for name in ["sin", "cos", "tan", "exp", "log", "log2", "log10", "sinh", "cosh", "tanh", "cbrt"]
}
REFERENCES |= {
    "asin": lambda x: np.arcsin(np.clip(x, -1, 1)),
    "acos": lambda x: np.arccos(np.clip(x, -1, 1)),
    "atan": np.arctan,
}
FLOATS = [wp.float16, wp.float32, wp.float64]
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, np.inf, -np.inf, np.nan]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def wider(kind):
    if kind is wp.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("this platform has no float wider than a double to compare with")
    return np.longdouble if kind is wp.float64 else np.float64


def samples(kind, seed=0, count=40_000):
    rng, numpy = np.random.default_rng(seed), kind._numpy_
    limits = np.finfo(numpy)
    any_bits = np.frombuffer(rng.bytes(count * numpy.itemsize), numpy)
    ranges = [rng.uniform(-reach, reach, count) for reach in (1, 4, 100, 750, 2e5, 2e9)]
    near_zeros_of_sine = np.arange(1, count) * 3.0 * (np.pi / 2)
    hardest_to_reduce = [6381956970095103 * 2.0**797, 16367173 * 2.0**72]
    rest = [
        1 + rng.normal(0, 1e-3, count),
        near_zeros_of_sine,
        hardest_to_reduce,
        [limits.max, limits.tiny, limits.smallest_subnormal],
    ]
    return np.concatenate([np.asarray(part).astype(numpy) for part in (EDGES, any_bits, *ranges, *rest)])


def check(result, exact, function):
    rounded = exact.astype(result.dtype)
    assert np.array_equal(np.isnan(result), np.isnan(exact))
    special = np.isinf(rounded) | (exact == 0)
    assert result[special].tobytes() == rounded[special].tobytes()
    usual = np.isfinite(rounded)
    unit = np.spacing(np.minimum(np.abs(rounded[usual]), np.finfo(result.dtype).max / 1.5))
    stated = float(re.search(r"within ([\d.]+) ulps", function.__doc__)[1])
    assert np.max(np.abs(result[usual] - exact[usual]) / unit) <= stated


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("name", REFERENCES)
def test_function_of_one_number(name, kind, mapped):
    x = samples(kind)
    check(mapped(f"wp.{name}(a)", kind, x), REFERENCES[name](x.astype(wider(kind))), getattr(wp, name))


def pairs(kind):
    first, second = samples(kind), samples(kind, seed=1)
    rng, edges = np.random.default_rng(2), np.array(EDGES, kind._numpy_)
    x = np.concatenate([first, first, np.abs(first), np.repeat(edges, len(edges))])
    return x, np.concatenate(
        [second, np.rint(rng.permutation(second)), rng.permutation(second), np.tile(edges, len(edges))]
    )


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize(("name", "reference"), [("atan2", np.arctan2), ("pow", np.power)])
def test_function_of_two_numbers(name, reference, kind, mapped):
    x, y = pairs(kind)
    # Multiplying quiets a signalling NaN, for which C libraries disagree on whether pow(x, 0) is 1.
    exact = reference(x.astype(wider(kind)) * 1, y.astype(wider(kind)) * 1)
    check(mapped(f"wp.{name}(a, b)", kind, x, y), exact, getattr(wp, name))


@pytest.mark.parametrize("kind", FLOATS)
def test_remainder_is_exact(kind, mapped):
    x, y = (each[::5] for each in pairs(kind))
    np.testing.assert_array_equal(mapped("a % b", kind, x, y), np.fmod(x, y))


@pytest.mark.parametrize("kind", FLOATS)
def test_round_sends_halves_away_from_zero(kind, mapped):
    x = np.concatenate(
        [
            samples(kind),
            np.arange(-8, 8, 0.5, kind._numpy_),
            [np.nextafter(kind._numpy_.type(0.5), kind._numpy_.type(0))],
        ]
    )
    whole = np.trunc(x)
    np.testing.assert_array_equal(mapped("wp.round(a)", kind, x), whole + np.sign(x) * (np.abs(x - whole) >= 0.5))


@pytest.mark.parametrize("kind", [wp.float32, wp.float64])
def test_results_that_people_expect_to_be_exact(kind, mapped):
    def of(expression, values):
        return mapped(expression, kind, np.array(values, kind._numpy_)).tolist()

    assert of("wp.log2(a)", 2.0 ** np.arange(-140, 127)) == list(range(-140, 127))
    assert of("wp.log10(a)", 10.0 ** np.arange(11)) == list(range(11))
    assert of("wp.pow(a, 3.0)", np.arange(-20, 20)) == [n**3 for n in range(-20, 20)]
    assert of("wp.cos(a) + wp.exp(a) + wp.cosh(a) + wp.sin(a + wp.HALF_PI)", [0]) == [4]


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("name", [*REFERENCES, "sqrt", "round", "frac"])
def test_plain_python_gets_the_bits_that_a_kernel_does(name, kind, mapped):
    x = np.concatenate([samples(kind)[:40], samples(kind)[::9973]])
    expected = np.array([getattr(wp, name)(kind(each)) for each in x], kind._numpy_)
    np.testing.assert_array_equal(mapped(f"wp.{name}(a)", kind, x), expected)


def exact_erfc(x):
    """By series, in decimals wide enough for the tail."""
    with decimal.localcontext(prec=60 + int(0.45 * x * x)) as context:
        x = term = total = decimal.Decimal(float(x))
        count = 1
        while abs(term) > abs(total).scaleb(-context.prec):
            count += 2
            term *= 2 * x * x / count
            total += term
        erf = total * (-x * x).exp() * two_over_root_pi()
        return erf, 1 - erf


@functools.cache
def two_over_root_pi():
    with decimal.localcontext(prec=420):
        mean, other, total = decimal.Decimal(1), decimal.Decimal("0.5").sqrt(), decimal.Decimal("0.25")
        for step in range(10):
            mean, other, total = (mean + other) / 2, (mean * other).sqrt(), total - 2**step * ((mean - other) / 2) ** 2
        return 2 * total.sqrt() / mean


def spread(kind, reach):
    rng, limits = np.random.default_rng(3), np.finfo(kind._numpy_)
    tiny = np.exp(rng.uniform(np.log(float(limits.smallest_subnormal)), 0, 60))
    return np.concatenate([rng.uniform(-1, 1, 600), rng.uniform(-reach / 4, reach, 150), tiny]).astype(kind._numpy_)


def assert_within_stated_ulps(errors, results, function):
    stated = float(re.search(r"within ([\d.]+) ulps", function.__doc__)[1])
    units = np.spacing(np.abs(results))
    assert max(abs(error) / decimal.Decimal(float(unit)) for error, unit in zip(errors, units, strict=True)) <= stated


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize(("name", "part"), [("erf", 0), ("erfc", 1)])
def test_error_function(name, part, kind, mapped):
    x = spread(kind, {16: 4, 32: 11, 64: 28}[kind._bits_])
    found = mapped(f"wp.{name}(a)", kind, x)
    errors = [decimal.Decimal(float(y)) - exact_erfc(float(at))[part] for at, y in zip(x, found, strict=True)]
    assert_within_stated_ulps(errors, found, getattr(wp, name))
    edges = np.array([*EDGES[:2], *EDGES[-3:], 6e4, -6e4], kind._numpy_)
    expected = np.array([getattr(math, name)(each) for each in edges], kind._numpy_)
    np.testing.assert_array_equal(mapped(f"wp.{name}(a)", kind, edges), expected)


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize(("name", "part"), [("erfinv", 0), ("erfcinv", 1)])
def test_inverse_error_function(name, part, kind, mapped):
    y = spread(kind, 2)
    y = np.concatenate([y, 1 - y[-60:] ** 0.05])
    y = y[(y > part - 1) & (y < part + 1)]
    found = mapped(f"wp.{name}(a)", kind, y)
    errors = [
        (exact_erfc(float(x))[part] - decimal.Decimal(float(at)))
        * decimal.Decimal(float(x) ** 2).exp()
        / two_over_root_pi()
        for at, x in zip(y, found, strict=True)
    ]
    assert_within_stated_ulps(errors, found, getattr(wp, name))
    edges = np.array([1, -1, 0, 1.5, np.inf, np.nan], kind._numpy_)
    found = mapped(f"wp.{name}(a)", kind, 1 - edges if part else edges)
    np.testing.assert_array_equal(found, [np.inf, -np.inf, 0, np.nan, np.nan, np.nan])
