"""Between USD's values and types, and those of ports."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from pxr import Gf, Sdf

import treadle as wp
from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.usd_prims import SCALARS
from treadle_ogn import Bundle, GraphError, PortType
from treadle_ogn.geometry.arrays import Array

_QUATERNIONS = (Gf.Quath, Gf.Quatf, Gf.Quatd)
_SPELLINGS = (
    (r"(point|normal|vector|color|texcoord)(\d)([hfd])", r"\1\3[\2]"),
    (r"(int|half|float|double)([234])", r"\1[\2]"),
    (r"matrix(\d)d", r"matrixd[\1]"),
    (r"frame4d", "frame[4]"),
    (r"(quat[hfd])", r"\1[4]"),
    (r"asset", "path"),
)


def port_type(usd_type: object) -> PortType | None:
    """The port type of a USD type such as `point3f[]`; None if there is none."""
    element, brackets, _ = str(usd_type).lower().partition("[]")
    for pattern, spelling in _SPELLINGS:
        if match := re.fullmatch(pattern, element):
            element = match.expand(spelling)
            break
    try:
        return PortType.parse(element + brackets)
    except GraphError:
        return None


def to_literal(value: Any, kind: PortType | None, shortest: bool = True) -> Any:
    """A USD value as numbers, text and lists. With `shortest`, a float's 0.1 is not 0.10000000149."""
    if value is None or kind is None:
        return None
    if kind.kind == "text":
        texts = [
            each.path if isinstance(each, Sdf.AssetPath) else each for each in (value if kind.is_array else [value])
        ]
        return texts if kind.is_array else texts[0]
    values = _numbers(value, kind)
    if shortest and values.dtype in (np.float16, np.float32):
        values = values.astype(str).astype(np.float64)
    return values.tolist()


def to_wire(attribute: Any, time: Any) -> Any:
    """An attribute's value as a wire carries it."""
    kind, value = port_type(attribute.GetTypeName()), attribute.Get(time)
    if kind is None or (value is None and not kind.is_array):
        problem = "it has no value" if kind else f"a wire cannot carry its type, {attribute.GetTypeName()}"
        raise Unfit(problem, f"attribute {attribute.GetPath()}")
    if kind.is_array and kind.kind != "text":
        return wp.array(_numbers([] if value is None else value, kind), dtype=kind.dtype, device="cpu", copy=False)
    return to_literal([] if value is None else value, kind, shortest=False)


def _numbers(value: Any, kind: PortType) -> Array:
    if isinstance(value, _QUATERNIONS):
        value = (*value.imaginary, value.real)
    elif kind.base == "timecode":
        value = [float(each) for each in value] if kind.is_array else float(value)
    return np.array(value, kind.dtype._scalar_._numpy_).reshape((-1,) * kind.is_array + kind.shape)


def usd_type_for(value: Any) -> Any:
    """The type of a new attribute that is to hold a wire's value."""
    if isinstance(value, str):
        return Sdf.ValueTypeNames.String
    values, is_array = _as_numpy(value), isinstance(value, wp.array)
    shape = values.shape[value.ndim if is_array else 0 :]
    scalar = SCALARS.get(values.dtype.name, "int")
    if not is_array and scalar == "int64" and np.array_equal(values, values.astype(np.int32)):
        scalar = "int"
    if is_array and value.dtype in (wp.quath, wp.quatf, wp.quatd):
        name = f"quat{scalar[0]}"
    else:
        name = f"matrix{shape[0]}d" if len(shape) == 2 else scalar + "".join(map(str, shape))
    if not (found := Sdf.ValueTypeNames.Find(name + "[]" * is_array)):
        raise Unfit(f"USD has no type for {values.dtype.name} values of shape {shape}")
    return found


def to_usd(value: Any, usd_type: Any) -> Any:
    """A wire's value, or a NumPy array, as a value of a USD type. An array of any rank becomes flat."""
    kind = port_type(usd_type)
    if kind is None:
        raise Unfit(f"its type, {usd_type}, cannot be written")
    if kind.kind == "text":
        texts = value if kind.is_array and isinstance(value, tuple) else [value]
        if not all(isinstance(text, str) for text in texts):
            raise Unfit(f"it holds {usd_type}, so the value must be text")
        array = usd_type.arrayType.type.pythonClass(texts)
        return array if kind.is_array else array[0]
    values = _as_numpy(value)
    rank = value.ndim if isinstance(value, wp.array) else int(kind.is_array)
    if values.size == 0 and kind.is_array:
        values = values.reshape(0, *kind.shape)
    elif values.shape[rank:] != kind.shape or values.ndim < rank or bool(rank) != kind.is_array:
        raise Unfit(
            f"it holds {usd_type}, which {'an array' if rank else 'a value'} of shape {values.shape} does not fit"
        )
    with np.errstate(all="ignore"):
        rows = np.ascontiguousarray(values, kind.dtype._scalar_._numpy_).reshape(-1, *kind.shape)
        if kind.kind == "integer" and not np.array_equal(rows.ravel(), np.trunc(values.ravel() + 0)):
            raise Unfit(f"it holds {usd_type}, and the value is out of that range")
    array_class = usd_type.arrayType.type.pythonClass
    array = array_class(rows.tolist()) if kind.base == "timecode" else array_class.FromNumpy(rows)
    return array if kind.is_array else array[0]


def _as_numpy(value: Any) -> Array:
    try:
        values = (
            value.numpy() if isinstance(value, wp.array) else np.asarray(None if isinstance(value, Bundle) else value)
        )
    except ValueError:
        values = np.asarray(None)
    if values.dtype.kind not in "biuf":
        raise Unfit("the value must be a number, vector or matrix, or an array of them")
    return values
