"""Where a glTF file's nodes are at one time, and how far their morphs have gone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.gltf_file import GltfFile
from treadle_ogn.geometry.affine import unit
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.toolkit import composed

AT_REST = {"translation": (0.0, 0.0, 0.0), "rotation": (0.0, 0.0, 0.0, 1.0), "scale": (1.0, 1.0, 1.0)}
_INTERPOLATIONS = ("LINEAR", "STEP", "CUBICSPLINE")


class Poses:
    """The first animation plays, with each later one that moves nothing which an earlier one does."""

    def __init__(self, file: GltfFile, seconds: Callable[[], float]) -> None:
        self._file, self._seconds = file, seconds
        nodes = file.document.get("nodes", [])
        self._parents = {child: at for at, node in enumerate(nodes) for child in node.get("children", ())}
        self._matrices: dict[int, Array] = {}
        self._samplers: dict[tuple[int, str], dict[str, Any]] = {}
        for animation in file.document.get("animations", ()):
            channels = [each for each in animation["channels"] if "node" in each["target"]]
            own = {(c["target"]["node"], c["target"]["path"]): animation["samplers"][c["sampler"]] for c in channels}
            for (_, path), sampler in own.items():
                _check_known(path, (*AT_REST, "weights"), "animates")
                _check_known(sampler.get("interpolation", "LINEAR"), _INTERPOLATIONS, "is interpolated by")
            if self._samplers.keys().isdisjoint(own):
                self._samplers |= own

    def roots(self) -> list[int]:
        return [at for at in range(len(self._file.document.get("nodes", ()))) if at not in self._parents]

    def matrix(self, index: int) -> Array:
        """To the world, for column vectors."""
        lineage: dict[int, None] = {}
        at: int | None = index
        while at is not None and at not in self._matrices:
            if at in lineage:
                raise Unfit(f"node {at} is its own ancestor")
            lineage[at], at = None, self._parents.get(at)
        matrix = np.eye(4) if at is None else self._matrices[at]
        for each in reversed(lineage):
            if "matrix" in (node := self._file.item("nodes", each)):
                own = np.reshape(node["matrix"], (4, 4)).T
            else:
                own = composed(
                    *(self.value(each, name, node.get(name, usual))[None] for name, usual in AT_REST.items())
                )[0]
            if not np.isfinite(own).all():
                raise Unfit(f"the transform of node {each} has a value that is not a finite number")
            self._matrices[each] = matrix = matrix @ own
        return matrix

    def value(self, node: int, name: str, stored: Any) -> Array:
        if (sampler := self._samplers.get((node, name))) is None:
            return np.array(stored, float)
        times, kind = self._file.array(sampler["input"])[:, 0].astype(float), sampler.get("interpolation", "LINEAR")
        keys = (
            self._file.array(sampler["output"]).astype(float).reshape(len(times), 3 if kind == "CUBICSPLINE" else 1, -1)
        )
        values, seconds = keys[:, keys.shape[1] // 2], self._seconds()
        # Keys are float32, so one that is meant for this very frame may lie just after it.
        later = int(np.searchsorted(times, seconds * (1 + 2e-7), side="right"))
        if later in (0, len(times)) or kind == "STEP":
            return np.asarray(values[max(later - 1, 0)])
        span, (first, second) = times[later] - times[later - 1], values[later - 1 : later + 1]
        t = (seconds - times[later - 1]) / span
        if kind == "CUBICSPLINE":
            slopes = (1 - t) * keys[later - 1, 2] - t * keys[later, 0]
            return np.asarray(first + (second - first) * t * t * (3 - 2 * t) + span * t * (1 - t) * slopes)
        return _slerp(unit(first), unit(second), t) if name == "rotation" else np.asarray(first + (second - first) * t)


def _check_known(word: object, known: tuple[str, ...], verb: str) -> None:
    if word not in known:
        raise Unfit(f"a channel {verb} {word!r:.40}, which is not one of {', '.join(known)}")


def _slerp(first: Array, second: Array, t: float) -> Array:
    cosine = float(first @ second)
    half_turns = np.arccos(min(abs(cosine), 1.0)) / np.pi
    return unit(
        first * (1 - t) * np.sinc((1 - t) * half_turns) + np.copysign(t, cosine) * second * np.sinc(t * half_turns)
    )
