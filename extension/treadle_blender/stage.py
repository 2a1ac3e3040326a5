"""Evaluating a result's inputs at any frame without moving the artist's timeline.

A simulation needs its collider at every frame before the one on show. A hidden scene gives that: it holds only empties
that depend on the inputs, so Blender evaluates those, even when they are hidden, and nothing else. Its dependency graph
is never the active one, so it writes nothing back, and it gives a render the same inputs as the viewport.

In playback Blender has just deformed the inputs for the viewport, and they are taken from there and not deformed twice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any
from zlib import crc32

import bpy
import numpy as np

from . import values
from .attribute_types import Origin
from .hidden_scenes import needs_probe, new_probe, new_stage, numbers_of, remove_stages, show_instancer, unheard
from .instancers import Placed, is_instancer, list_instances, shown_by
from .instancing import LISTS_INSTANCES, has_nodes
from .protocol import Sample
from .reading import ObjectReader

_viewports: dict[int, Any] = {}  # By frame, the dependency graph that Blender has this moment brought to it.


@contextmanager
def offering(scene: Any, depsgraph: Any) -> Iterator[None]:
    """Let samples use the evaluation that a frame's handler was called for, if a hidden scene's would equal it."""
    whole = scene.frame_current_final == scene.frame_current
    if whole and depsgraph.mode == "VIEWPORT" and not scene.render.use_simplify:
        _viewports[scene.frame_current] = depsgraph
    try:
        yield
    finally:
        _viewports.clear()


class Stage:
    """`revisions` counts, by input name, the edits that may have changed that input at any frame."""

    def __init__(self, owner: int) -> None:
        self.revisions: Counter[str] = Counter()
        self._owner = owner
        self._uid: int | None = None
        self._layout: Any = None
        self._readers: dict[str, ObjectReader] = {}
        self._signatures: dict[str, Any] = {}
        self._targets: dict[str, int] = {}
        self._probes: dict[str, int] = {}  # Of the inputs whose instances only geometry nodes can follow.
        self._shown: dict[str, list[int]] = {}  # Of the inputs that have instancers: all the objects that they show.
        self._instancers: dict[int, int] = {}  # By the empty that shows each.
        self._scene_uid: int | None = None
        self._reads_scene = False  # Whether drivers tie an input to the artist's scene.
        self._looks: list[Any] | None = None
        self._animated: list[str] = []
        self._unread: set[str] = set()
        self._deforming: set[str] = set()  # Those whose geometry the last change of frame touched, until an edit.
        self._borrowed: set[str] = set()  # Those last read from the viewport, and so at another frame than the scene's.
        self._updates: list[tuple[Any, bool, bool]] = []

    @property
    def origins(self) -> dict[str, Origin]:
        return {name: origin for reader in reversed(self._readers.values()) for name, origin in reader.origins.items()}

    def materials(self, name: str) -> list[Any]:
        """Those of an input whose instances bring their own; else none."""
        if name not in self._readers or not (uids := self._readers[name].materials):
            return []
        known = {each.session_uid: each for each in bpy.data.materials}
        return [known.get(uid) for uid in uids]

    def distrust(self) -> None:
        """Count everything as edited, as after an undo."""
        self._signatures.clear()

    def note(self, scene: Any, depsgraph: Any) -> None:
        """Hear what an evaluation changed. Blender says so only during its handlers."""
        if scene.session_uid == self._uid:
            self._updates += [(u.id.original, u.is_updated_geometry, u.is_updated_transform) for u in depsgraph.updates]

    def follow(self, scene: Any, result: Any, bindings: list[Any], animations: dict[str, list[Any]]) -> None:
        """Catch up with the bindings, the animated values, and every edit since."""
        self._targets = {each.name: each.object.session_uid for each in bindings}
        self._animated = list(animations)
        self.catch_up(result)
        rate = (scene.render.fps, scene.render.fps_base)
        shown = {each.name: found for each in bindings if any(map(is_instancer, found := shown_by(each.object)))}
        self._shown = {name: [each.session_uid for each in found] for name, found in shown.items()}
        instancers = {each.session_uid: each for found in shown.values() for each in found if is_instancer(each)}
        signatures: dict[str, Any] = {
            each.name: (each.object.session_uid, each.attributes, each.normals, rate, self._shown.get(each.name))
            for each in bindings
        } | animations
        self._readers = {name: reader for name, reader in self._readers.items() if name in self._targets}
        self.revisions.update(name for name, each in signatures.items() if self._signatures.get(name) != each)
        for each in bindings:
            if self._signatures.get(each.name) != signatures[each.name]:
                self._readers[each.name] = ObjectReader(with_attributes=each.attributes, with_normals=each.normals)
                self._unread.add(each.name)
        self._signatures = signatures
        physics = scene.rigidbody_world is not None and any(_is_rigid(each.object) for each in bindings)
        # Rigid bodies move, and a scene's properties follow their keys, only where that scene is evaluated.
        whole = physics or values.animates_custom_property(scene)
        lengths = {name: np.size(result[values.property_name(name)]) for name in animations}
        probed = [each.name for each in bindings if needs_probe(each.object)]
        numbers = {key: np.shape(each) for key, each in numbers_of(scene).items()}
        layout = (
            self._targets,
            lengths,
            rate,
            whole,
            scene.session_uid,
            probed,
            numbers,
            self._shown,
            list(instancers),
        )
        if layout != self._layout or self._scene() is None:
            self._layout = layout
            remove_stages(self._owner)
            if signatures:
                bound = {each.name: each.object for each in bindings}
                self._build(scene, result, bound, list(instancers.values()), whole=whole)

    def catch_up(self, result: Any, *, ours: bool = False) -> None:
        """Take in edits. Those that are `ours`, from showing another result, are changes of time and no more."""
        if (stage := self._scene()) is None:
            return
        before = self._own_state(stage, result)
        if self._reads_scene and self._looks is None:
            self._looks = self._looks_of_inputs(stage)
        with unheard():
            _depsgraph(stage).update()
        if any(block.session_uid == self._scene_uid for block, _, _ in self._updates):
            self._discount_scene(stage, result, changes_values=before != self._own_state(stage, result))
        elif self._updates:
            self._looks = None
        if any(block.session_uid in self._targets.values() for block, _, _ in self._updates):
            self._deforming.clear()
        keyed = any(isinstance(block, bpy.types.Action) for block, _, _ in self._updates)
        edited = self._take_updates()
        for name in self._unread & self._readers.keys():
            self._readers[name].note_edit()
        if ours:
            return
        after = self._own_state(stage, result)
        edited |= {name for name in after if before[name] != after[name]}
        if keyed:  # Keys that feed a driver may differ at other frames alone.
            driven = {curve.data_path for curve in result.animation_data.drivers} if result.animation_data else ()
            edited |= {name for name in self._animated if values.data_path(name) in driven}
        self.revisions.update(edited)

    def send_normals(self, names: Container[str] | None) -> None:
        """Choose the inputs whose samples have their normals; None is all. It is no edit, so it outdates nothing."""
        for name, reader in self._readers.items():
            if reader.send_normals(names is None or name in names):
                self._unread.add(name)

    def sample(self, result: Any, frame: int) -> tuple[dict[str, Any], dict[str, Sample]]:
        """The animated values at a frame, and each bound object with its matrix into the result's space."""
        if (stage := self._scene()) is None:
            return {}, {}
        if (depsgraph := _viewports.get(frame)) and self._can_borrow(depsgraph, result):
            due = self._deforming
            self._borrowed |= due
        else:
            waiting, self._unread = self._unread | self._borrowed, set()
            self._go(stage, frame)
            self._take_updates()
            depsgraph, due = _depsgraph(stage), waiting | self._unread
            self._deforming, self._unread, self._borrowed = self._unread, set(due), set()
        evaluated = result.evaluated_get(depsgraph)
        into_result = evaluated.matrix_world.inverted_safe()
        objects, placed = {}, self._placed(depsgraph) if due & self._shown.keys() else {}
        for name, reader in self._readers.items():
            source = result.treadle.bindings[name].object.evaluated_get(depsgraph)
            streams = reader.follow(source, self._realized(name, depsgraph), placed, reshaped=name in due)
            matrix = np.array(into_result @ source.matrix_world)
            objects[name] = Sample(matrix, reader.geometry, streams, reader.normals)
        self._unread.clear()
        return self._values(evaluated), objects

    def _go(self, stage: Any, frame: int) -> None:
        """Drivers may read the frame of the artist's scene. They see this graph's own copy of it, which can move."""
        self._looks = None
        with unheard():
            scene = next((each for each in bpy.data.scenes if each.session_uid == self._scene_uid), None)
            if scene and (copy := scene.evaluated_get(_depsgraph(stage))).is_evaluated:
                _depsgraph(stage).update()  # Or it might be copied afresh.
                copy.frame_current = frame
            stage.frame_set(frame)

    def _discount_scene(self, stage: Any, result: Any, *, changes_values: bool) -> None:
        """Any touch of the artist's scene, such as a new frame, is reported as an edit of all that its drivers move.

        So from the first time on, inputs that look as they did before do not count as edited.
        """
        inputs, updates, before = {*self._targets.values(), *self._probes.values()}, self._updates, self._looks
        if not (changes_values or any(block.session_uid in inputs for block, _, _ in updates)):
            return
        self._updates = []
        self._go(stage, stage.frame_current)
        self._updates, self._reads_scene, self._looks = updates, True, self._looks_of_inputs(stage)
        others = (block for block, _, _ in updates if block != result.data)
        has_other_cause = any(isinstance(block, bpy.types.Action | bpy.types.Mesh) for block in others)
        if before == self._looks and not has_other_cause:
            self._updates = []

    def _looks_of_inputs(self, stage: Any) -> list[Any]:
        """Their places and shapes, and the scene's properties, as the hidden scene has them."""
        depsgraph, blocks = _depsgraph(stage), {each.session_uid: each for each in bpy.data.objects}
        looks: list[Any] = [numbers_of(stage.evaluated_get(depsgraph))]
        for source in filter(None, map(blocks.get, self._targets.values())):
            reader = ObjectReader(with_attributes=False, with_normals=False)
            reader.follow(evaluated := source.evaluated_get(depsgraph), None, {}, reshaped=True)
            looks += [evaluated.matrix_world.copy(), *(crc32(each.values.data) for each in reader.geometry.values())]
        return looks

    def _realized(self, name: str, depsgraph: Any) -> Any:
        if LISTS_INSTANCES or name not in self._probes:
            return None
        return next(each for each in depsgraph.objects if each.original.session_uid == self._probes[name])

    def _placed(self, depsgraph: Any) -> Placed:
        blocks = {each.session_uid: each for each in bpy.data.objects}
        return list_instances(depsgraph, {empty: blocks[uid] for empty, uid in self._instancers.items()})

    def _can_borrow(self, depsgraph: Any, result: Any) -> bool:
        """Whether a viewport has evaluated all that a sample reads, and nothing but time has changed it."""
        if self._unread or self._probes or self._shown or not self._deforming:
            return False
        sources = [result.treadle.bindings[name].object for name in self._readers]
        if not all(_is_shown(each, depsgraph) for each in (result, *sources)):
            return False
        # Geometry nodes can tell one scene from another, by its camera for one.
        if any(map(has_nodes, sources)):
            return False
        reshaped = {update.id.original.session_uid for update in depsgraph.updates if update.is_updated_geometry}
        return self._deforming == {name for name, uid in self._targets.items() if uid in reshaped}

    def _values(self, evaluated: Any) -> dict[str, Any]:
        return {name: values.plain(evaluated.get(values.property_name(name))) for name in self._animated}

    def _own_state(self, stage: Any, result: Any) -> dict[str, Any]:
        """What each input takes from the result itself, which Blender reports as changed at the least touch."""
        evaluated = result.evaluated_get(_depsgraph(stage))
        return dict.fromkeys(self._targets, evaluated.matrix_world.copy()) | self._values(evaluated)

    def _take_updates(self) -> set[str]:
        updates, self._updates = self._updates, []
        reshaped = {block.session_uid for block, geometry, _ in updates if geometry}
        reshaped |= {self._targets.get(name) for name, uid in self._probes.items() if uid in reshaped}
        moved = {block.session_uid for block, _, transform in updates if transform}
        touched = reshaped | moved
        reshaped |= {self._targets.get(name) for name, uids in self._shown.items() if not touched.isdisjoint(uids)}
        self._unread |= {name for name, uid in self._targets.items() if uid in reshaped}
        return {name for name, uid in self._targets.items() if uid in reshaped or uid in moved}

    def _scene(self) -> Any:
        found = next((scene for scene in bpy.data.scenes if scene.session_uid == self._uid), None)
        return found if found and _depsgraph(found) else None

    def _build(self, scene: Any, result: Any, bound: dict[str, Any], instancers: list[Any], *, whole: bool) -> None:
        stage = new_stage(scene, result, list(bound.values()), self._animated, whole=whole)
        self._uid, self._scene_uid, self._looks = stage.session_uid, scene.session_uid, None
        self._probes = {name: new_probe(stage, each).session_uid for name, each in bound.items() if needs_probe(each)}
        self._instancers = {show_instancer(stage, each).session_uid: each.session_uid for each in instancers}
        with unheard():
            stage.frame_set(scene.frame_current)
        self._take_updates()
        self._unread |= self._targets.keys()


def _depsgraph(stage: Any) -> Any:
    return stage.view_layers[0].depsgraph


def _is_shown(candidate: Any, depsgraph: Any) -> bool:
    evaluated = candidate.evaluated_get(depsgraph)
    visible = evaluated.is_evaluated and not evaluated.hide_viewport
    return bool(visible and candidate.mode == "OBJECT" and candidate.visible_get(view_layer=depsgraph.view_layer))


def _is_rigid(source: Any) -> bool:
    return source is not None and (source.rigid_body is not None or _is_rigid(source.parent))
