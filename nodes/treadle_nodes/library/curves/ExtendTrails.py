"""One more step of the curves that moving points leave behind."""

import numpy as np

from treadle_nodes.library.surfaces import real_geometry
from treadle_nodes.library.tables import floats, ints, ratios, spread
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    check_least,
    check_size,
    merged,
    numbers,
    origin_of,
    rebuilt,
    topology_of,
    vectors,
    with_origin,
)

_SOURCE = "inputs.source"


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, length=1)
    source, trails = real_geometry(inputs.source, context, _SOURCE), inputs.geometry
    count, old = len(vectors(source, key=_SOURCE)), topology_of(trails, "inputs.geometry").curves
    ids = numbers(source, "ids", "point", _SOURCE) if "ids" in source else np.arange(count, dtype=np.int32)
    owned = _found(ids, numbers(trails, "sourceId", "curve", "inputs.geometry") if len(old) else ids[:0])
    kept = np.minimum(np.append(old.counts.numpy(), 0)[owned], inputs.length)
    check_size(kept.sum(dtype=float) + count, "points", "use shorter trails", 2**28)
    owners, ages = spread(kept + 1)
    picks, is_old = owners + old.point_count, ages > 0
    picks[is_old] = old.indices.numpy()[old.starts.numpy()[owned[owners[is_old]]] + ages[is_old] - 1]
    joined = merged([_points_of(trails), _points_of(source)])
    counts, indices = ints(kept + 1), ints(np.arange(len(picks)))
    result = rebuilt(joined, {"point": picks}, curveVertexCounts=counts, curveVertexIndices=indices)
    made = {"curveU": floats(ratios(ages, kept[owners])), "sourceId": ids}
    result = with_origin(result.with_attributes(made, {"sourceId": "curve"}), origin_of(source))
    outputs.geometry = result if count else Bundle()


def _points_of(geometry: Bundle) -> Bundle:
    names = [name for name in geometry if geometry.domain(name) == "point" and name not in ("ids", "sourceId")]
    return Bundle({name: geometry.attribute(name) for name in names})


def _found(wanted: Array, among: Array) -> Array:
    """Where each is, or -1."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among, kind="stable")
    places = order[np.searchsorted(among, wanted, sorter=order).clip(max=len(among) - 1)]
    return np.where(among[places] == wanted, places, -1)
