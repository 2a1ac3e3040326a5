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

import bpy
import numpy as np

from . import values
from .attribute_types import Origin
from .components import WITH_GEOMETRY
from .instancing import LISTS_INSTANCES, has_nodes, shows_collection
from .node_trees import add_node, new_geometry_group
from .protocol import Sample
from .reading import ObjectReader

_MARK = "treadle_stage"
_NAME = ".Treadle"
_EVALUATION_EVENTS = ("frame_change_pre", "frame_change_post", "depsgraph_update_pre", "depsgraph_update_post")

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


@contextmanager
def _unheard() -> Iterator[None]:
    """Other add-ons' handlers expect the artist's scene at the artist's frame, so they do not hear of a hidden one."""
    lists = [(handlers, handlers[:]) for event in _EVALUATION_EVENTS if (handlers := getattr(bpy.app.handlers, event))]
    for handlers, every in lists:
        handlers[:] = [each for each in every if getattr(each, "__module__", None) == f"{__package__}.handlers"]
    try:
        yield
    finally:
        for handlers, every in lists:
            handlers[:] = every


def is_stage(scene: Any) -> bool:
    return _MARK in scene


def owner_of(stage: Any) -> int:
    return int(stage[_MARK])


def remove_stages(owner: int | None = None) -> None:
    """Remove the hidden scenes of one result, or of all."""
    for scene in [each for each in bpy.data.scenes if is_stage(each) and owner in (None, each[_MARK])]:
        for probe in [each for each in scene.collection.objects if _MARK in each]:
            owned = [probe.data, *(modifier.node_group for modifier in probe.modifiers)]
            bpy.data.batch_remove([probe, *filter(None, owned)])
        bpy.data.scenes.remove(scene)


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
        self._scene_uid: int | None = None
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
        signatures: dict[str, Any] = {
            each.name: (each.object.session_uid, each.attributes, each.normals, rate) for each in bindings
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
        probed = [each.name for each in bindings if _needs_probe(each.object)]
        layout = (self._targets, lengths, rate, whole, scene.session_uid, probed, _numbers_of(scene))
        if layout != self._layout or self._scene() is None:
            self._layout = layout
            remove_stages(self._owner)
            if signatures:
                self._build(scene, result, {each.name: each.object for each in bindings}, whole=whole)

    def catch_up(self, result: Any, *, ours: bool = False) -> None:
        """Take in edits. Those that are `ours`, from showing another result, are changes of time and no more."""
        if (stage := self._scene()) is None:
            return
        before = self._own_state(stage, result)
        with _unheard():
            _depsgraph(stage).update()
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
        objects = {}
        for name, reader in self._readers.items():
            source = result.treadle.bindings[name].object.evaluated_get(depsgraph)
            streams = reader.follow(source, self._realized(name, depsgraph), reshaped=name in due)
            matrix = np.array(into_result @ source.matrix_world)
            objects[name] = Sample(matrix, reader.geometry, streams, reader.normals)
        self._unread.clear()
        return self._values(evaluated), objects

    def _go(self, stage: Any, frame: int) -> None:
        """Drivers may read the frame of the artist's scene. They see this graph's own copy of it, which can move."""
        with _unheard():
            scene = next((each for each in bpy.data.scenes if each.session_uid == self._scene_uid), None)
            if scene and (copy := scene.evaluated_get(_depsgraph(stage))).is_evaluated:
                _depsgraph(stage).update()  # Or it might be copied afresh.
                copy.frame_current = frame
            stage.frame_set(frame)

    def _realized(self, name: str, depsgraph: Any) -> Any:
        if LISTS_INSTANCES or name not in self._probes:
            return None
        return next(each for each in depsgraph.objects if each.original.session_uid == self._probes[name])

    def _can_borrow(self, depsgraph: Any, result: Any) -> bool:
        """Whether a viewport has evaluated all that a sample reads, and nothing but time has changed it."""
        if self._unread or self._probes or not self._deforming:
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
        self._unread |= {name for name, uid in self._targets.items() if uid in reshaped}
        return {name for name, uid in self._targets.items() if uid in reshaped or uid in moved}

    def _scene(self) -> Any:
        found = next((scene for scene in bpy.data.scenes if scene.session_uid == self._uid), None)
        return found if found and _depsgraph(found) else None

    def _build(self, scene: Any, result: Any, bound: dict[str, Any], *, whole: bool) -> None:
        stage, sources = bpy.data.scenes.new(_NAME), list(bound.values())
        stage[_MARK], self._uid, self._scene_uid = self._owner, stage.session_uid, scene.session_uid
        self._probes = {name: _new_probe(stage, each).session_uid for name, each in bound.items() if _needs_probe(each)}
        _follow_properties(stage, scene)
        stage.render.fps, stage.render.fps_base = scene.render.fps, scene.render.fps_base
        if whole:
            stage.background_set = scene
        probe = bpy.data.objects.new(_NAME, None)
        probe[_MARK] = self._owner
        stage.collection.objects.link(probe)
        reads = [(result, "matrix_world[0][0]")]
        reads += [(source, "matrix_world[0][0]") for source in sources]
        reads += [(source, "dimensions[0]") for source in sources if source.type in WITH_GEOMETRY]
        for name in self._animated:
            value, path = values.plain(result[values.property_name(name)]), values.data_path(name)
            parts = [f"[{index}]" for index in range(len(value))] if isinstance(value, list) else [""]
            reads += [(result, path + part) for part in parts]
        driver = probe.driver_add("empty_display_size").driver
        driver.type = "SUM"
        for block, path in reads:
            target = driver.variables.new().targets[0]
            target.id, target.data_path = block, path
        for block in (result, *sources):
            variable = driver.variables.new()
            variable.type = "TRANSFORMS"
            variable.targets[0].id = block
        with _unheard():
            stage.frame_set(scene.frame_current)
        self._take_updates()
        self._unread |= self._targets.keys()


def _depsgraph(stage: Any) -> Any:
    return stage.view_layers[0].depsgraph


def _needs_probe(source: Any) -> bool:
    return shows_collection(source) or (not LISTS_INSTANCES and has_nodes(source))


def _new_probe(stage: Any, source: Any) -> Any:
    """An object that depends on all that the source shows. For an older Blender, its mesh is their instances."""
    probe, group = bpy.data.objects.new(_NAME, bpy.data.meshes.new(_NAME)), new_geometry_group(_NAME)
    shown = add_node(group, "GeometryNodeObjectInfo", {"Object": source}).outputs["Geometry"]
    if has_nodes(source):
        copies = add_node(group, "GeometryNodeSeparateComponents", {0: shown}).outputs["Instances"]
        shown = add_node(group, "GeometryNodeRealizeInstances", {0: copies})
    elif not LISTS_INSTANCES:
        shown = add_node(group, "GeometryNodeSeparateComponents", {0: shown}).outputs["Mesh"]
    add_node(group, "NodeGroupOutput", {0: shown})
    probe[_MARK], probe.modifiers.new(_NAME, "NODES").node_group = stage[_MARK], group
    stage.collection.objects.link(probe)
    return probe


def _numbers_of(scene: Any) -> dict[str, int | None]:
    """The length of each custom property that is a list of numbers, and None for each that is one number."""
    numeric = {key: each for key, each in scene.items() if isinstance(each, int | float) or hasattr(each, "typecode")}
    return {key: len(each) if hasattr(each, "typecode") else None for key, each in numeric.items()}


def _follow_properties(stage: Any, scene: Any) -> None:
    """Drivers that read the active scene find the hidden one."""
    for key, length in _numbers_of(scene).items():
        stage[key], path = values.plain(scene[key]), f'["{bpy.utils.escape_identifier(key)}"]'
        for index in [-1] if length is None else range(length):
            driver = stage.driver_add(path, index).driver
            driver.type, target = "SUM", driver.variables.new().targets[0]
            target.id_type, target.id, target.data_path = "SCENE", scene, path + (f"[{index}]" if length else "")


def _is_shown(candidate: Any, depsgraph: Any) -> bool:
    evaluated = candidate.evaluated_get(depsgraph)
    visible = evaluated.is_evaluated and not evaluated.hide_viewport
    return bool(visible and candidate.mode == "OBJECT" and candidate.visible_get(view_layer=depsgraph.view_layer))


def _is_rigid(source: Any) -> bool:
    return source is not None and (source.rigid_body is not None or _is_rigid(source.parent))
