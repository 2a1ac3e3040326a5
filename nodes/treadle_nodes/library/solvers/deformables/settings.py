"""A node's inputs as settings of the core, each of which an attribute may scale from point to point."""

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from treadle_nodes.library.solvers import state
from treadle_ogn import Bundle, GraphError, Inputs
from treadle_ogn.toolkit import Array, adapt

_EMPTY: dict[str, Any] = {"bundle": Bundle(), "float[]": None, "vectorf[3]": (0.0, 0.0, 0.0)}


@cache
def _defaults() -> dict[str, Any]:
    ports = json.loads((Path(__file__).parents[1] / "Deformables.ogn").read_text("utf-8"))["Deformables"]["inputs"]
    return {name: port.get("default", _EMPTY.get(port["type"], 0.0)) for name, port in ports.items()}


class Settings(SimpleNamespace):
    """The inputs of the Deformables node. Those that a node lacks are as `given`, or else have their defaults."""

    def __init__(self, inputs: Inputs, given: dict[str, Any]) -> None:
        super().__init__(**_defaults() | vars(inputs) | given)

    def painted(self, port: str, least: float = 0.0) -> Array:
        """A setting at each point: its port, times an attribute such as `densityScale` if there is one."""
        geometry, value, name = self.geometry, float(getattr(self, port)), f"{port}Scale"
        if name not in geometry:
            return np.full(len(geometry["points"]), value)
        paint = adapt(geometry, name, "point").numpy()
        if paint.ndim != 1 or geometry.is_string(name) or not ((paint >= 0) & (paint < state.LARGEST)).all():
            raise GraphError(f"'{name}' must hold finite numbers, none negative", key="inputs.geometry")
        return np.asarray(np.maximum(paint.astype(np.float64), least) * value)

    def key(self, ports: tuple[str, ...]) -> list[Any]:
        """What is equal for as long as these settings, and their painting, stay the same."""
        paints = [(port, self.painted(port).tobytes()) for port in ports if f"{port}Scale" in self.geometry]
        return [getattr(self, port) for port in ports] + paints
