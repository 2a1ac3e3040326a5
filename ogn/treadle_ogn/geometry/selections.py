"""What a node's `selection` means: an attribute's name, which a ! turns round."""

import numpy as np

from treadle_ogn.base.errors import GraphError, located
from treadle_ogn.geometry.adapting import adapt, adapt_gradient
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.topology import topology_of

WEIGHTS = "selectionWeights"
"""The array input through which a kernel sees its node's selection."""
_KEY = "inputs.selection"


def read_selection(selection: str) -> tuple[str, bool]:
    """What it names, and whether it picks the others."""
    selection = selection.strip()
    return selection.removeprefix("!").strip(), selection.startswith("!")


def numbers(geometry: Bundle, name: str, domain: str, key: str | None = None) -> Array:
    """An attribute as one number or boolean for each element of a domain."""
    with located(key=key):
        geometry.domain(name)
    if geometry[name].numpy().ndim != 1 or geometry.is_string(name):
        raise GraphError(f"'{name}' must hold one number or boolean for each element", key=key)
    return adapt(geometry, name, domain, key).numpy()


def picked(geometry: Bundle, selection: str, domain: str, key: str = _KEY) -> Array:
    """Whether each element is selected: its value is not zero or false."""
    values, is_turned = _values(geometry, selection, domain, key)
    return np.equal(values, 0) if is_turned else np.not_equal(values, 0)


def shares(geometry: Bundle, selection: str, domain: str, key: str = _KEY) -> Array:
    """How much each element is selected, from 0 to 1, for a node that can do part of its work."""
    values, is_turned = _values(geometry, selection, domain, key)
    weights: Array = np.nan_to_num(values if values.dtype.kind == "f" else values != 0).astype(np.float64).clip(0, 1)
    return 1 - weights if is_turned else weights


def shares_gradient(geometry: Bundle, selection: str, domain: str, weights: Array) -> Array:
    """A loss's gradient for the attribute, from its gradient for what `shares` gives."""
    values, is_turned = _values(geometry, selection, domain, _KEY)
    slopes = ((values >= 0) & (values <= 1)) * (-1.0 if is_turned else 1.0)
    return adapt_gradient(geometry, read_selection(selection)[0], domain, weights * slopes)


def _values(geometry: Bundle, selection: str, domain: str, key: str) -> tuple[Array, bool]:
    if not selection.strip():
        return np.ones(topology_of(geometry).sizes[domain], bool), False
    name, is_turned = read_selection(selection)
    if name not in geometry and not set(name).isdisjoint("<>="):
        hint = "a Group node makes one from a condition, and so does a Wrangle: this.top = P.y > 0"
        raise GraphError("this takes the name of an attribute", hint=hint, key=key)
    return numbers(geometry, name, domain, key), is_turned
