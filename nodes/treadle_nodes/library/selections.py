"""Attributes that a node's inputs name: as a selection, as numbers, or by patterns."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np

from treadle_nodes.library.operands import Array
from treadle_ogn import Bundle, GraphError
from treadle_ogn.toolkit import STRUCTURE, adapt, topology_of


def named(geometry: Bundle, name: str, key: str) -> str:
    """The domain of an attribute that must be there."""
    try:
        return geometry.domain(name)
    except GraphError as error:
        error.key = key
        raise


def numbers(geometry: Bundle, name: str, domain: str, key: str) -> Array:
    """One number or boolean for each element of a domain."""
    named(geometry, name, key)
    if geometry[name].numpy().ndim != 1 or geometry.is_string(name):
        raise GraphError(f"'{name}' must hold one number or boolean for each element", key=key)
    return adapt(geometry, name, domain, key).numpy()


def shares(geometry: Bundle, selection: str, domain: str, key: str = "inputs.selection") -> Array:
    """How much each element is selected, from 0 to 1."""
    if not (selection := selection.strip()):
        return np.ones(topology_of(geometry).sizes[domain])
    values = np.nan_to_num(numbers(geometry, selection.removeprefix("!"), domain, key).astype(np.float64)).clip(0, 1)
    return 1 - values if selection.startswith("!") else values


def picked(geometry: Bundle, selection: str, domain: str, key: str = "inputs.selection") -> Array:
    """Whether each element is selected. A painted weight counts from a half."""
    return shares(geometry, selection, domain, key) >= 0.5


def matching(names: Iterable[str], patterns: str) -> list[str]:
    """The names that fit any of some patterns, which spaces or commas part."""
    wanted = patterns.replace(",", " ").split()
    return [name for name in names if any(name == each or fnmatchcase(name, each) for each in wanted)]


def new_name(name: str, key: str = "inputs.name") -> str:
    """The name for a result, which must not take the place of the geometry itself."""
    if not name or name == "points" or name in STRUCTURE:
        raise GraphError(f"'{name}' cannot name the result" if name else "the result needs a name", key=key)
    return name
