"""Instances of one or several models at the points of a target."""

import numpy as np

import treadle as wp
from treadle_nodes.library.attribute_names import named
from treadle_nodes.library.geometry.pieces import Pieces
from treadle_nodes.library.geometry.placing import PLACING, TARGET, on_points, scales_of, target_of, turns_of
from treadle_nodes.library.surfaces import real_geometry
from treadle_nodes.library.tables import ints, launch
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    Instances,
    adapt,
    check_finite,
    check_geometry,
    composed,
    data_names,
    grouped,
    numbers,
    origin_of,
    picked,
    vectors,
    with_origin,
)

_MODELS = ("geometry", "geometry2", "geometry3", "geometry4")
_PICK = "inputs.pick"


@wp.kernel
def _draw(ids: wp.array[int], seed: int, count: int, choices: wp.array[int]) -> None:
    i = wp.tid()
    state = wp.rand_init(seed + 7919, ids[i])
    choices[i] = wp.randi(state, 0, count)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "scale")
    target = target_of(inputs, context)
    models, names = _models(inputs, context)
    places = vectors(target, key=TARGET).numpy()
    if not (models and len(places)):
        outputs.geometry = Bundle()
        return
    turns, scales = turns_of(inputs, context, target, len(places)), scales_of(inputs, target, len(places))
    matrices = composed(places, turns.numpy(), scales).astype(np.float32)
    wanted = np.flatnonzero(picked(target, inputs.selection, "point"))
    starts, order = grouped(_choices(inputs, target, len(models), names)[wanted], len(models))
    carried = [name for name in data_names(target) if on_points(target, name) and name not in PLACING]
    groups = []
    for model, rows in zip(models, np.split(wanted[order], starts[1:-1]), strict=True):
        arrays = {name: target.attribute(name, target[name].numpy()[rows]) for name in carried}
        groups += [Instances(model, matrices[rows], Bundle(arrays | {"copyIndex": ints(rows)}))] if len(rows) else []
    outputs.geometry = with_origin(Bundle(instances=groups), origin_of(target))


def _models(inputs: Inputs, context: Context) -> tuple[list[Bundle], list[object]]:
    """With the value of the attribute that made each a piece."""
    given = {port: getattr(inputs, port) for port in _MODELS if getattr(inputs, port)}
    for port, model in given.items():
        check_geometry(model, f"inputs.{port}")
    if not inputs.pieces:
        return list(given.values()), []

    def split() -> tuple[list[Bundle], list[object]]:
        real = [real_geometry(model, context, f"inputs.{port}") for port, model in given.items()]
        parts = [Pieces(model, inputs.pieces, "inputs.pieces") for model in real]
        return [each[at] for each in parts for at in range(len(each))], [x for each in parts for x in each.values]

    return context.cached("pieces", tuple(given.values()), split, inputs.pieces)


def _choices(inputs: Inputs, target: Bundle, count: int, names: list[object]) -> Array:
    """The model for each point. A random choice follows the point's id, so it lasts while others come and go."""
    if not inputs.pick:
        ids = numbers(target, "ids", "point", TARGET) if "ids" in target else np.arange(len(target["points"]))
        choices = np.empty(len(ids), np.int32)
        launch(_draw, len(ids), ints(ids), inputs.seed, count, choices)
        return choices
    named(target, inputs.pick, _PICK)
    if not target.is_string(inputs.pick):
        return ints(np.nan_to_num(numbers(target, inputs.pick, "point", _PICK), posinf=0, neginf=0) // 1 % count)
    texts = target.attribute(inputs.pick, adapt(target, inputs.pick, "point").numpy())
    used, places = np.unique(Bundle({"text": texts}).strings("text"), return_inverse=True)
    if missing := [text for text in used if text not in names]:
        raise GraphError(f"no model is named '{missing[0]}'", hint="name the models' attribute in pieces", key=_PICK)
    return ints([names.index(text) for text in used])[places]
