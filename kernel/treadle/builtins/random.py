"""Random numbers. A state is one `uint32`, which each draw advances by a PCG hash (Jarzynski and Olano, 2020)."""

from treadle.builtins.constants import TAU
from treadle.builtins.exponential import cbrt, exp, log
from treadle.builtins.language import where
from treadle.builtins.primitives import abs, floor, sqrt
from treadle.builtins.searching import lower_bound
from treadle.builtins.trigonometry import cos, sin
from treadle.frontend.definitions import Updated, builtin
from treadle.types.aliases import vec2, vec3
from treadle.types.patterns import ArrayType
from treadle.types.scalars import float32, float64, uint32

_MANUAL_SECTION = "Random numbers and noise"

State = Updated[uint32]
_SPACING = 2.0**-24
_REJECTION_FROM = 10.0


@builtin
def _hash(state: uint32) -> uint32:
    mixed = state * 747796405 + 2891336453
    word = ((mixed >> ((mixed >> 28) + 4)) ^ mixed) * 277803737
    return (word >> 22) ^ word


@builtin
def rand_init(seed: int) -> uint32:
    """A random state. Give each thread its own `offset`, such as `tid()`. In a kernel, each draw advances the state."""
    return _hash(uint32(seed))


@builtin
def rand_init(seed: int, offset: int) -> uint32:
    return _hash(uint32(seed) + _hash(uint32(offset)))


@builtin
def randu(state: State) -> uint32:
    """A random unsigned integer: any at all, or one from `low` up to but not including `high`."""
    state = _hash(state)
    return state


@builtin
def randu(state: State, low: uint32, high: uint32) -> uint32:
    return randu(state) % (high - low) + low


@builtin
def randi(state: State) -> int:
    """A random integer: any at all, or one from `low` up to but not including `high`."""
    return int(randu(state))


@builtin
def randi(state: State, low: int, high: int) -> int:
    return int(randu(state, uint32(low), uint32(high)))


@builtin
def randf(state: State) -> float:
    """A random float from 0 up to but not including 1, or from `low` to `high`."""
    return float(int(randu(state) >> 8)) * _SPACING


@builtin
def randf(state: State, low: float, high: float) -> float:
    return (high - low) * randf(state) + low


@builtin
def randn(state: State) -> float:
    """A draw from the normal distribution with mean 0 and variance 1."""
    radius = sqrt(-2.0 * log(randf(state) + _SPACING))
    return radius * cos(TAU * randf(state))


@builtin
def sample_cdf(state: State, cdf: ArrayType(float32)) -> int:
    """A random index into `cdf`, which holds running totals of probabilities and ends with 1."""
    return lower_bound(cdf, randf(state))


@builtin
def sample_triangle(state: State) -> vec2:
    """Two barycentric coordinates of a uniformly random point in a triangle."""
    root = sqrt(randf(state))
    return vec2(1.0 - root, randf(state) * root)


@builtin
def sample_unit_ring(state: State) -> vec2:
    """A uniformly random point on the unit circle."""
    angle = TAU * randf(state)
    return vec2(cos(angle), sin(angle))


@builtin
def sample_unit_disk(state: State) -> vec2:
    """A uniformly random point inside the unit circle."""
    radius = sqrt(randf(state))
    return radius * sample_unit_ring(state)


@builtin
def _sample_cap(state: State, height: float) -> vec3:
    drop = height * randf(state)
    return vec3(sqrt(drop * (2.0 - drop)) * sample_unit_ring(state), 1.0 - drop)


@builtin
def sample_unit_sphere_surface(state: State) -> vec3:
    """A uniformly random point on the unit sphere."""
    return _sample_cap(state, 2.0)


@builtin
def sample_unit_sphere(state: State) -> vec3:
    """A uniformly random point inside the unit sphere."""
    return _sample_cap(state, 2.0) * cbrt(randf(state))


@builtin
def sample_unit_hemisphere_surface(state: State) -> vec3:
    """A uniformly random point on the half of the unit sphere where z is positive."""
    return _sample_cap(state, 1.0)


@builtin
def sample_unit_hemisphere(state: State) -> vec3:
    """A uniformly random point inside the half of the unit sphere where z is positive."""
    return _sample_cap(state, 1.0) * cbrt(randf(state))


@builtin
def sample_unit_square(state: State) -> vec2:
    """A uniformly random point whose coordinates are between -0.5 and 0.5."""
    return vec2(randf(state) - 0.5, randf(state) - 0.5)


@builtin
def sample_unit_cube(state: State) -> vec3:
    """A uniformly random point whose coordinates are between -0.5 and 0.5."""
    return vec3(sample_unit_square(state), randf(state) - 0.5)


@builtin
def _log_factorial(count: float64) -> float64:
    """Stirling's series, taken six steps further on, where it is accurate."""
    x = count + 7.0
    steps = (x - 1.0) * (x - 2.0) * (x - 3.0) * (x - 4.0) * (x - 5.0) * (x - 6.0)
    z = 1.0 / (x * x)
    return (
        (x - 0.5) * log(x) - x + (1.0 - z * (1.0 - z * 2.0 / 7.0) / 30.0) / (12.0 * x) + log(sqrt(float64(TAU)) / steps)
    )


@builtin
def _poisson_by_rejection(state: State, lam: float) -> float:
    """Hoermann's transformed rejection (1993)."""
    b = 0.931 + 2.53 * sqrt(lam)
    a = -0.059 + 0.02483 * b
    count, accepted = 0.0, False
    while not accepted:
        u, v = randf(state) - 0.5, randf(state)
        margin = 0.5 - abs(u)
        count = floor((2.0 * a / margin + b) * u + lam + 0.43)
        accepted = margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2.0)
        if not accepted and count >= 0.0 and (margin >= 0.013 or v <= margin):
            height = log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
            accepted = height <= float64(count) * log(float64(lam)) - float64(lam) - _log_factorial(float64(count))
    return count


@builtin
def poisson(state: State, lam: float) -> uint32:
    """A draw from the Poisson distribution with mean `lam`; 0 unless `lam` is positive."""
    if lam >= _REJECTION_FROM:
        return uint32(_poisson_by_rejection(state, lam))
    count, product, limit = -1, 1.0, exp(-lam)
    while lam > 0.0 and (count < 0 or product > limit):
        product *= randf(state)
        count += 1
    return uint32(where(count < 0, 0, count))
