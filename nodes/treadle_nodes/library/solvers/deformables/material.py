"""A sheet's masses and stiffnesses, and the steps that are short enough for them."""

import math
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_nodes.library.solvers.deformables.sheet import LAYER_GAP, Indices, Reals, Sheet

# A step is stable while (frequency x seconds)^2, with the damping's share, is under 4. Springs and hinges divide that.
SPRING_LIMIT = 2.9
HINGE_LIMIT = 0.7
DAMPED_HINGE_LIMIT = 1.2
# An edge, and a diagonal, are stiffer by this share against a sudden change. That damps their slow vibrations.
EDGE_VISCOSITY = 0.6
SHEAR_VISCOSITY = 5.0
CREEP_SECONDS = 0.01
"""How long that lasts."""
BEND_SECONDS = 0.03
"""A hinge's damping over its stiffness."""
CREASE_STIFFNESS = 30.0
"""How many times its own stiffness a hinge gains, once it folds more sharply than a mesh can show."""
RESOLVED = 0.99
"""The share of points that steps are chosen for. The rest, which are at slivers, are softened to suit."""
LEAST_RATE, MOST_RATE, MOST_STEPS = 2400.0, 240_000.0, 40_000
MOST_STEPS_A_KICK = 8


class Fabric(NamedTuple):
    """A value of each setting for every point, in SI units."""

    density: Reals
    stretch: Reals
    shear: Reals
    bend: Reals
    thickness: Reals


class Material:
    """Tables for the kernels, over a `duration` of `steps` steps. Hinges act once in `steps_a_kick` of those.

    Waves along the sheet are slowed to `fastest_wave`, which is what bounds the number of steps.
    """

    def __init__(
        self, sheet: Sheet, fabric: Fabric, fastest_wave: float, duration: float, least_steps: int, device: wp.Device
    ) -> None:
        self.masses = fabric.density * sheet.areas
        springs, hinges = sheet.springs, sheet.hinges
        moduli = np.where(sheet.is_diagonal, fabric.shear[springs].mean(axis=1), fabric.stretch[springs].mean(axis=1))
        ceiling = fabric.density[springs].mean(axis=1) * fastest_wave**2
        moduli = np.minimum(moduli, ceiling)
        viscous = np.minimum(SHEAR_VISCOSITY * moduli, EDGE_VISCOSITY * fabric.stretch[springs].mean(axis=1))
        viscous = np.minimum(viscous, EDGE_VISCOSITY * ceiling)
        spring_rates = 2 * self._rates(springs, ((moduli + viscous) * sheet.spring_weights)[:, None].repeat(2, axis=1))
        bending = fabric.bend[hinges].mean(axis=1) * sheet.hinge_weights
        hinge_rates = self._rates(hinges, (bending * sheet.levers.sum(axis=1))[:, None] * sheet.levers)

        kick_rate = math.sqrt(np.quantile(hinge_rates, RESOLVED) / HINGE_LIMIT)
        rate = max(math.sqrt(np.quantile(spring_rates, RESOLVED) / SPRING_LIMIT), kick_rate, LEAST_RATE)
        steps = max(min(min(rate, MOST_RATE) * duration, MOST_STEPS), least_steps)
        self.is_softened = rate * duration > 1.01 * steps
        self.steps_a_kick = int(np.clip(steps / max(kick_rate * duration, 1.0), 1, MOST_STEPS_A_KICK))
        self.steps = self.steps_a_kick * math.ceil(steps / self.steps_a_kick)
        self.seconds = duration / self.steps

        weights = sheet.spring_weights / np.maximum(
            spring_rates[springs].max(axis=1) * self.seconds**2 / SPRING_LIMIT, 1
        )
        gaps = np.minimum(fabric.thickness, LAYER_GAP * sheet.sizes)[springs].mean(axis=1)
        creeps = np.where(
            sheet.is_thread, np.minimum(gaps - sheet.lengths, 0), viscous / np.maximum(moduli + viscous, 1e-30)
        )
        columns = (sheet.lengths, (moduli + viscous) * weights, creeps)
        self.springs = upload(np.stack([sheet.by_point(each, np.float32) for each in columns]), wp.float32, device)
        self.usual_count = int(np.median(sheet.spring_counts))
        self.counts = upload(sheet.spring_counts, wp.int32, device)
        self.others = upload(sheet.by_point(springs[:, ::-1], np.int32), wp.int32, device)

        kick = self.seconds * self.steps_a_kick
        self.fading = 1 - math.exp(-kick / CREEP_SECONDS)
        loads = np.maximum(hinge_rates[hinges].max(axis=1, initial=0) * kick**2, 1e-30)
        stiffness = bending / np.maximum(loads / HINGE_LIMIT, 1)
        loads = np.minimum(loads, HINGE_LIMIT)
        creasing = np.clip(HINGE_LIMIT / loads - 1, 0, CREASE_STIFFNESS)
        lag = np.minimum(kick * (DAMPED_HINGE_LIMIT / loads - 1 - creasing) / 2, BEND_SECONDS)
        self.hinge_points = upload(hinges.T, wp.int32, device)
        self.hinges = upload(
            np.stack([sheet.angles, stiffness, lag, creasing, sheet.levers.sum(axis=1)]), wp.float32, device
        )

    def _rates(self, elements: Indices, stiffnesses: Reals) -> Reals:
        """At each point, a bound on the squared frequency of its vibrations."""
        return np.asarray(np.bincount(elements.ravel(), stiffnesses.ravel(), len(self.masses)) / self.masses)


def upload(values: Any, dtype: Any, device: wp.Device) -> wp.array:
    return wp.array(np.ascontiguousarray(values, dtype._scalar_._numpy_), dtype=dtype, device=device)
