"""The real values that depend on a varied input, and the sweep that carries gradients back through them."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_ogn.geometry.bundle import Bundle

Numbers: TypeAlias = NDArray[np.float64]
Key: TypeAlias = tuple[str, str | None]
"""The name of a port or a slot, and the attribute's if it carries a bundle or a mesh."""

_serials = itertools.count(1)


class Cell:
    """One number, tuple, array or volume. `inputs` has a bit for each varied input that it depends on."""

    __slots__ = ("inputs", "key", "maker")

    def __init__(self, inputs: int, maker: Operation | None = None, key: Key = ("", None)) -> None:
        self.inputs, self.maker, self.key = inputs, maker, key


class Operation:
    """One launch, or one run of a node. `backward` takes the gradients of its outputs to those of its inputs."""

    __slots__ = ("backward", "serial", "sources")

    def __init__(
        self, sources: Mapping[Key, Cell], backward: Callable[[dict[Key, Numbers]], Mapping[Key, Any]]
    ) -> None:
        self.sources, self.backward, self.serial = sources, backward, next(_serials)


def cells_as(cells: Mapping[Key, Cell], output: str, input: str) -> dict[Key, Cell]:
    """The cells of an output, under the name of the input that it is wired to."""
    return {(input, attribute): cell for (port, attribute), cell in cells.items() if port == output}


def is_real(value: Any) -> bool:
    if isinstance(value, wp.array):
        return bool(wp.types.type_is_float(wp.types.type_scalar_type(value.dtype)))
    return any(map(is_real, value)) if isinstance(value, tuple) else isinstance(value, float | wp.Volume)


def real_parts(values: Mapping[str, Any]) -> Iterator[tuple[Key, Any]]:
    """Everything among ports' values that could have a gradient."""
    for name, value in values.items():
        parts = value._arrays.items() if isinstance(value, Bundle) else [(None, value)]
        yield from (((name, attribute), part) for attribute, part in parts if is_real(part))


def inputs_of(cells: Iterable[Cell]) -> int:
    bits = 0
    for cell in cells:
        bits |= cell.inputs
    return bits


def sweep(seeds: Iterable[tuple[Cell, Numbers]]) -> dict[Cell, Numbers]:
    """Undo operations, the latest first. Returns the gradients that reach cells which no operation made."""
    reached: dict[Cell, Numbers] = {}
    waiting: dict[Operation, dict[Key, Numbers]] = {}
    order: list[tuple[int, Operation]] = []

    def add(cell: Cell, gradient: Numbers) -> None:
        if not gradient.any():  # What the loss does not feel needs no gradient, even from a node that has none.
            return
        if cell.maker is None:
            reached[cell] = reached[cell] + gradient if cell in reached else gradient
            return
        if cell.maker not in waiting:
            heapq.heappush(order, (-cell.maker.serial, cell.maker))
        held = waiting.setdefault(cell.maker, {})
        held[cell.key] = held[cell.key] + gradient if cell.key in held else gradient

    for cell, gradient in seeds:
        add(cell, gradient)
    while order:
        _, operation = heapq.heappop(order)
        for key, gradient in operation.backward(waiting.pop(operation)).items():
            if key in operation.sources:
                add(operation.sources[key], np.asarray(gradient, np.float64))
    return reached
