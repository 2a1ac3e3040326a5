"""From the ways that people write a type to the one object that stands for it."""

from __future__ import annotations

import sys
import typing
from collections.abc import Mapping
from types import FrameType
from typing import Any

import numpy as np

from treadle.types.composites import composite_type
from treadle.types.patterns import ArrayType, Pattern, Repeated, TileType, is_placeholder
from treadle.types.scalars import SCALAR_OF_NUMPY, SCALAR_OF_PYTHON


def canonical(annotation: Any) -> Any:
    """The type or pattern that an annotation names. Raises TypeError if it names none."""
    if isinstance(annotation, type):
        if hasattr(annotation, "_shape_"):
            # A subclass of a vector type is that type under another name.
            return next(base for base in annotation.__mro__ if vars(base).keys() & {"_scalar_", "_members_"})
        if annotation in SCALAR_OF_PYTHON:
            return SCALAR_OF_PYTHON[annotation]
    if isinstance(annotation, ArrayType | Pattern | Repeated | TileType) or is_placeholder(annotation):
        return annotation
    if isinstance(getattr(annotation, "_array_type_", None), ArrayType):
        return annotation._array_type_
    if typing.get_origin(annotation) is tuple:
        parts = typing.get_args(annotation)
        return Repeated(canonical(parts[0])) if parts[1:] == (...,) else tuple(map(canonical, parts))
    is_numpy = isinstance(annotation, np.dtype) or (isinstance(annotation, type) and issubclass(annotation, np.generic))
    if is_numpy and np.dtype(annotation) in SCALAR_OF_NUMPY:
        return SCALAR_OF_NUMPY[np.dtype(annotation)]
    if annotation is complex or (is_numpy and np.dtype(annotation) in (np.complex64, np.complex128)):
        part = np.dtype(np.float32) if annotation is complex else np.finfo(annotation).dtype
        scalar: Any = SCALAR_OF_NUMPY[part]
        return composite_type("complex", (2,), scalar)
    raise TypeError(f"{getattr(annotation, '__name__', None) or repr(annotation)} is not a type that kernels can use")


def defining_scope() -> Mapping[str, Any]:
    """The names visible to the nearest caller outside this package, which postponed annotations may use."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "treadle":
        frame = frame.f_back
    return {**frame.f_globals, **frame.f_locals} if frame else {}


def resolve_postponed(annotations: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, Any]:
    """Evaluate the annotations that Python kept as text. These come from running Python code, never from a graph."""
    if not any(isinstance(annotation, str) for annotation in annotations.values()):
        return dict(annotations)
    scope = {**defining_scope(), **names}
    return {name: eval(text, scope) if isinstance(text, str) else text for name, text in annotations.items()}
