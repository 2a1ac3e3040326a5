"""How snow, sand, mud and jelly answer a strain: one law with several settings, so that they mix and can be painted.

It is elastic in the logarithm of the stretch. Shear yields by Drucker and Prager's cone, with a viscosity beyond it;
pressure packs it for good; and tension opens gaps, which must close before it bears weight again. Only its strength
changes, and never its stiffness, so the length of a stable substep is known beforehand.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_ogn import Bundle, GraphError, Inputs
from treadle_ogn.toolkit import adapt

NEVER = 1.0e9
MOST_HARDENING = 3.0
"""As a power of e."""
MENDING = 60.0
"""How fast packing undoes damage."""


class Substance(NamedTuple):
    """In SI units. The node's ports multiply the first six."""

    density: float
    stiffness: float
    strength: float
    internalFriction: float
    viscosity: float
    stickiness: float
    poisson_ratio: float
    crush: float = NEVER
    hardening: float = 0.0
    brittleness: float = 0.0
    crumbling: float = 0.0


SUBSTANCES = {
    "snow": Substance(400, 1.4e5, 800, 0.5, 0, 1500, 0.2, crush=5000, hardening=7, brittleness=40, crumbling=5),
    "sand": Substance(1600, 3.0e5, 0, 0.65, 0, 0, 0.3),
    "wetSand": Substance(1900, 3.0e5, 1500, 0.65, 0, 200, 0.3, brittleness=25),
    "mud": Substance(1500, 8.0e4, 150, 0, 10, 150, 0.4, brittleness=2),
    "jelly": Substance(1050, 2.0e4, NEVER, 0, 0, 0, 0.4),
}


@wp.struct
class Substances:
    """For each particle."""

    density: wp.array[float]
    bulk: wp.array[float]  # The moduli against a change of volume, and of shape.
    shear: wp.array[float]
    strength: wp.array[float]  # The shear that it bears under no pressure, and the tension.
    friction: wp.array[float]  # What a unit of pressure adds to that shear.
    viscosity: wp.array[float]
    stickiness: wp.array[float]
    crush: wp.array[float]  # The pressure at which it begins to pack.
    hardening: wp.array[float]  # How fast packing raises that pressure and the strength.
    brittleness: wp.array[float]  # How fast gaps lower the strength.
    crumbling: wp.array[float]  # How fast any strain past the strength does damage.


@wp.struct
class Deformation:
    strains: wp.array[wp.mat33]  # The elastic part: (F F^T - I) / 2.
    gaps: wp.array[float]  # The logarithm of the volume that has opened.
    packing: wp.array[float]  # The logarithm of the volume that is lost for good.
    damage: wp.array[float]  # From 0 to 1: the part of its strength that is lost, until it is packed again.
    swelling: wp.array[float]  # The rate at which it seeks more room, where too many particles were put.


@wp.func
def stress_of(matter: Substances, shape: Deformation, i: int, seconds: float):
    """Let a particle yield for a substep, and give the Kirchhoff stress that is left."""
    axes, halves = wp.eig3(shape.strains[i])
    logs = wp.vec3()
    for k in range(3):
        logs[k] = 0.5 * wp.log(wp.clamp(1.0 + 2.0 * halves[k], 0.01, 100.0))
    bulk, shear, gap, packing = matter.bulk[i], matter.shear[i], shape.gaps[i], shape.packing[i]
    growth = logs.x + logs.y + logs.z
    distortion = logs - wp.vec3(growth / 3.0)

    hardness = wp.exp(wp.min(matter.hardening[i] * packing, MOST_HARDENING))
    bond = matter.strength[i] * (1.0 - shape.damage[i]) * hardness * wp.exp(-wp.min(matter.brittleness[i] * gap, 30.0))
    growth += gap - seconds * shape.swelling[i]
    gap = wp.max(growth - bond / bulk, 0.0)
    crush = matter.crush[i] * wp.exp(matter.hardening[i] * packing) / bulk
    packed = wp.max(-growth - crush, 0.0) / (1.0 + matter.hardening[i] * crush)
    growth += packed - gap

    load = wp.sqrt(2.0) * shear * wp.length(distortion)
    excess = wp.max(load - wp.max(bond - matter.friction[i] * bulk * growth, 0.0), 0.0)
    slip = excess * seconds / (shear * seconds + matter.viscosity[i])
    distortion *= 1.0 - shear * slip / (load + 1.0e-12)
    harm = matter.crumbling[i] * (0.2 * slip + wp.max(gap - shape.gaps[i], 0.0))
    shape.damage[i] = (shape.damage[i] + harm) / (1.0 + harm + MENDING * packed)

    for k in range(3):
        halves[k] = 0.5 * (wp.exp(2.0 * (distortion[k] + growth / 3.0)) - 1.0)
    shape.strains[i] = axes * wp.diag(halves) * wp.transpose(axes)
    shape.gaps[i], shape.packing[i] = gap, packing + packed
    return axes * wp.diag(2.0 * shear * distortion + wp.vec3(bulk * growth)) * wp.transpose(axes)


def _kinds(geometry: Bundle, usual: str) -> NDArray[np.intp]:
    """Each point's row in the table."""
    names = list(SUBSTANCES)
    if usual not in names:
        raise GraphError(f"must be one of {', '.join(names)}", key="inputs.substance")
    kinds = np.full(len(geometry["points"]), names.index(usual))
    if "substance" not in geometry:
        return kinds
    if not geometry.is_string("substance") or geometry.domain("substance") != "point":
        raise GraphError("'substance' must hold a name for each point", key="inputs.geometry")
    _, firsts, groups = np.unique(geometry["substance"].numpy(), return_index=True, return_inverse=True)
    found = [name or usual for name in geometry.strings("substance")[firsts]]
    if unknown := [name for name in found if name not in names]:
        raise GraphError(f"there is no substance {unknown[0]!r}", hint=f"use {', '.join(names)}", key="inputs.geometry")
    return np.array([names.index(name) for name in found])[groups]


def _paint(geometry: Bundle, name: str) -> NDArray[np.float32] | float:
    if name not in geometry:
        return 1.0
    paint = adapt(geometry, name, "point").numpy()
    if paint.ndim != 1 or geometry.is_string(name) or not ((paint >= 0) & (paint < state.LARGEST)).all():
        raise GraphError(f"'{name}' must hold finite numbers, none negative", key="inputs.geometry")
    return np.asarray(paint, np.float32)


def substances_of(inputs: Inputs, device: wp.Device) -> tuple[Substances, float]:
    """Also the speed of the fastest vibration, which is that of a lone particle's volume."""
    columns = np.array(list(SUBSTANCES.values()), np.float32).T[:, _kinds(inputs.geometry, inputs.substance)]
    for column, port in zip(columns[:6], Substance._fields, strict=False):
        column *= getattr(inputs, port) * _paint(inputs.geometry, f"{port}Scale")
    density, stiffness, strength, friction, viscosity, stickiness, ratio, *rest = columns
    density, stiffness = np.maximum(density, 1.0), np.maximum(stiffness, 1.0)
    bulk, shear = stiffness / (3.0 - 6.0 * ratio), stiffness / (2.0 + 2.0 * ratio)
    arrays = (density, bulk, shear, strength, friction, viscosity, stickiness, *rest)
    speed = float(np.sqrt((3.0 * bulk / density).max()))
    return Substances(*(wp.array(each, dtype=float, device=device) for each in arrays)), speed
