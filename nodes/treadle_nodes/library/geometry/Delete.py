"""Delete the points, faces, curves or instances that a mask picks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import Instances, deleted, realized, topology_of, typed, with_models_changed

_ATTRIBUTE = "inputs.attribute"


@wp.kernel
def choose(mask: wp.array[wp.float64], invert: bool, doomed: wp.array[bool]) -> None:
    """Whether to delete each point, or each face."""
    i = wp.tid()
    doomed[i] = (mask[i] != 0.0) != invert


KERNELS = (choose,)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, name = inputs.geometry, inputs.attribute
    holders = []

    def doomed(mask: Any, count: int, domain: str, key: str) -> NDArray[np.bool_]:
        values = mask.numpy() if isinstance(mask, wp.array) else np.asarray(mask)
        if values.dtype.kind not in "biuf" or values.shape not in ((), (count,)):
            raise GraphError(f"a mask needs one bool or number for each of the {count} {domain}s", key=key)
        chosen = context.empty(count, wp.bool)
        context.run(choose, count, typed(np.broadcast_to(values, count), wp.float64), inputs.invert, chosen)
        return chosen.numpy()

    def masked(bundle: Bundle, mask: Any, domain: str, key: str) -> Bundle:
        sizes = topology_of(bundle, "inputs.geometry").sizes
        if not sizes["point"]:
            return bundle
        if domain not in ("point", "face", "curve"):
            raise GraphError(f"a mask must be on points, faces or curves, not on the {domain} domain", key=key)
        return deleted(bundle, domain, doomed(mask, sizes[domain], domain, key), inputs.keepPoints)

    def by_attribute(bundle: Bundle) -> Bundle:
        groups = list(bundle.instances)
        for at, group in enumerate(groups):
            if name in group.attributes:
                holders.append(group.attributes)
                groups[at] = _without(group, doomed(group.attributes[name], len(group), "instance", _ATTRIBUTE))
        if name in bundle:
            holders.append(bundle)
            bundle = masked(bundle, bundle[name], bundle.domain(name), _ATTRIBUTE)
        return bundle.with_components(groups) if groups else bundle

    if inputs.mask is None:
        outputs.geometry = with_models_changed(geometry, by_attribute)
        if not holders and (geometry.count("point") or geometry.instances):
            geometry.domain(name)  # Names what is missing, and suggests another.
        if any(each.is_string(name) for each in holders):
            raise GraphError(f"'{name}' holds strings, but a mask needs bools or numbers", key=_ATTRIBUTE)
    elif inputs.domain == "instance":
        ends = np.cumsum([0, *map(len, geometry.instances)])
        masks = np.split(doomed(inputs.mask, int(ends[-1]), "instance", "inputs.mask"), ends[1:-1])
        outputs.geometry = geometry.with_components(map(_without, geometry.instances, masks))
    else:
        outputs.geometry = masked(realized(geometry), inputs.mask, inputs.domain, "inputs.mask")


def _without(group: Instances, doomed: NDArray[np.bool_]) -> Instances:
    return Instances(
        group.model,
        group.transforms.numpy()[~doomed],
        deleted(group.attributes, "point", doomed) if group.attributes else None,
    )
