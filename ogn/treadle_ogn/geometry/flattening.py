"""A bundle with all its components as named NumPy arrays and a layout that JSON can hold, and back again."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry.arrays import Array, element_type, frozen_array, is_quaternion
from treadle_ogn.geometry.bundle import Bundle, Instances, nested_bundles
from treadle_ogn.geometry.strings import Strings, token_id

Layout = dict[str, Any]


def flatten(geometry: Bundle) -> tuple[Layout, dict[str, Array]]:
    """The arrays are views, not copies, and the bundle's own attributes keep their names. A model is stored once."""
    arrays: dict[str, Array] = {}

    def store(key: str, array: wp.array) -> str:
        while key in arrays:
            key += "_"
        arrays[key] = array.numpy()
        return key

    def attributes(bundle: Bundle, prefix: str) -> list[Layout]:
        entries = []
        for name, array in bundle._arrays.items():
            entry: Layout = {"name": name, "domain": bundle.domain(name), "array": store(prefix + name, array)}
            entry |= {"element": list(array.dtype._shape_), "quaternion": is_quaternion(array.dtype)}
            if isinstance(strings := bundle.attribute(name), Strings):
                entry["strings"] = [strings.texts.get(each, "") for each in np.unique(array.numpy()).tolist()]
            entries.append(entry)
        return entries

    def described(bundle: Bundle, prefix: str) -> Layout:
        layout: Layout = {"attributes": attributes(bundle, prefix)}
        if bundle.volumes:
            layout["volumes"] = {
                name: store(f"{prefix}volumes/{name}", each.array()) for name, each in bundle.volumes.items()
            }
        for at, each in enumerate(bundle.instances):
            group = {"model": numbers[id(each.model)], "transforms": store(f"{prefix}instances/{at}", each.transforms)}
            group["attributes"] = attributes(each.attributes, f"{prefix}instances/{at}/")
            layout.setdefault("instances", []).append(group)
        return layout

    models = nested_bundles(geometry)[:-1]
    numbers = {id(model): at for at, model in enumerate(models)}
    layout = described(geometry, "")
    if models:
        layout["models"] = [described(model, f"models/{at}/") for at, model in enumerate(models)]
    return layout, arrays


def unflatten(layout: Layout, arrays: Mapping[str, Array | wp.array]) -> Bundle:
    """The bundle that `flatten` took apart. A layout that does not fit its arrays is a GraphError."""
    models: list[Bundle] = []

    def attributes(entries: list[Layout]) -> Bundle:
        values = {entry["name"]: _values(entry, arrays[entry["array"]]) for entry in entries}
        return Bundle(values, {entry["name"]: entry["domain"] for entry in entries})

    def made(entry: Layout) -> Bundle:
        instances = [
            Instances(models[each["model"]], arrays[each["transforms"]], attributes(each["attributes"]))
            for each in entry.get("instances", ())
        ]
        volumes = {
            name: wp.Volume(frozen_array(arrays[key], wp.uint8)) for name, key in entry.get("volumes", {}).items()
        }
        bundle = attributes(entry["attributes"])
        return bundle.with_components(instances, volumes) if instances or volumes else bundle

    try:
        for entry in layout.get("models", ()):
            models.append(made(entry))
        return made(layout)
    except GraphError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, wp.TreadleError) as error:
        raise GraphError(f"this stored geometry is damaged: {error}") from None


def is_plain(layout: Layout) -> bool:
    """Whether it is only numbers on points, faces, corners and the whole, as a bake of format 1 holds."""
    is_new = ("strings" in each or each["domain"].startswith("curve") for each in layout["attributes"])
    return layout.keys() == {"attributes"} and not any(is_new)


def stored_array(host: Array, element: Sequence[int], is_quaternion: bool) -> wp.array:
    dtype = element_type(host.dtype, tuple(element))
    return frozen_array(host, wp.types.quaternion(dtype._scalar_) if is_quaternion else dtype)


def _values(entry: Layout, host: Array | wp.array) -> wp.array | Strings:
    array = host if isinstance(host, wp.array) else stored_array(host, entry["element"], entry["quaternion"])
    return Strings(array, {token_id(text): text for text in entry["strings"]}) if "strings" in entry else array
