"""Checks of a node's inputs. A port's own limits hold for stored values, but not for what a wire brings."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from treadle_ogn.base.errors import GraphError

MOST_ELEMENTS = 2**31 - 1

T = TypeVar("T")


def check_size(count: float, what: str, hint: str, most: int = MOST_ELEMENTS) -> None:
    """Refuse to make more than `most` of something, before any memory is taken."""
    if not count <= most:
        raise GraphError(f"that would make {count:,.0f} {what}, and the limit is {most:,}", hint=hint)


def check_finite(inputs: Any, *names: str) -> None:
    """Each of these inputs holds no infinity and no NaN."""
    for name in names:
        if not np.isfinite(getattr(inputs, name)).all():
            raise GraphError(f"expected finite numbers, not {getattr(inputs, name)}", key=f"inputs.{name}")


def check_least(inputs: Any, **limits: float) -> None:
    """No component of an input is below its limit."""
    for name, least in limits.items():
        if not np.min(getattr(inputs, name)) >= least:
            raise GraphError(f"expected at least {least}, not {getattr(inputs, name)}", key=f"inputs.{name}")


def no_gradient(attribute: str) -> GraphError:
    """The error for a module's `gradient` to raise."""
    message = f"this node has no gradient for the attribute '{attribute}', and the loss depends on it"
    return GraphError(message, hint="do that work in a Kernel node")


def chosen(inputs: Any, name: str, choices: Mapping[str, T]) -> T:
    """What a token input picks."""
    token = getattr(inputs, name)
    if token not in choices:
        raise GraphError(f"unknown {name} {token!r}", hint=f"choose from {', '.join(choices)}", key=f"inputs.{name}")
    return choices[token]
