"""Every file that a stage depends on is watched, and part of the fingerprint."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from pxr import Sdf, UsdUtils

from treadle_nodes.formats import FrameWriter
from treadle_ogn import Engine, Graph

TEMPLATE = (
    "double templateStartTime = 1\ndouble templateEndTime = 2\ndouble templateStride = {}\nstring templateAssetPath"
)
CLIPS = 'def Points "P" (clips = {dictionary default = {\nstring primPath = "/P"\n%s\n}}) {}'
LISTED = "double2[] active = [(1, 0), (2, 1)]\nasset[] assetPaths = [@./c.01.usda@, @c.02.usda@]"
SCENES = {
    "sublayer": ("(\nsubLayers = [@c.02.usda@]\n)", "c.02.usda"),
    "reference": ('def "A" (references = @./c.02.usda@</P>) {}', "c.02.usda"),
    "payload": ('def "A" (payload = @./c.02.usda@</P>) {}', "c.02.usda"),
    "package": ('def "A" (references = @./c.usdz@</P>) {}', "c.usdz"),
    "clips": (CLIPS % LISTED, "c.02.usda"),
    "template": (CLIPS % f'{TEMPLATE.format(1)} = "./c.##.usda"', "c.02.usda"),
    "fractions": (CLIPS % f'{TEMPLATE.format(0.5)} = "./c.##.##.usda"', "c.02.00.usda"),
}


def write(path, height):
    samples = f"{{1: [(0, {height}, 0)], 2: [(0, {height}, 0)]}}"
    text = f'#usda 1.0\ndef Points "P" {{\npoint3f[] points.timeSamples = {samples}\n}}'
    if path.suffix == ".usdz":
        write(inner := path.with_name(f"{height}.usda"), height)
        UsdUtils.CreateNewUsdzPackage(Sdf.AssetPath(str(inner)), str(path.with_name("new.usdz")))
        os.replace(path.with_name("new.usdz"), path)
    else:
        path.write_text(text)


def reader(folder, path, kind="ReadGeometry"):
    graph = Graph.from_text("format = 2", path=folder / "g.treadle")
    graph.add(f"treadle.{kind}", "read", inputs={"path": path} | ({"prims": ["/World"]} if kind == "ReadPrims" else {}))
    return Engine(graph)


def height(engine, frame=2):
    return engine.evaluate("read.geometry", frame)["points"].numpy()[0, 1]


@pytest.mark.parametrize("kind", ["ReadGeometry", "ReadPrims"])
@pytest.mark.parametrize("scene", SCENES)
def test_a_file_of_the_stage_counts_when_it_appears_and_when_it_changes(scene, kind, tmp_path):
    text, name = SCENES[scene]
    (folder := tmp_path / "asset").mkdir()
    (folder / "scene.usda").write_text(f"#usda 1.0\n{text}\n")
    top = "/P" if "P" in text.replace("</P>", "") or scene == "sublayer" else "/A"
    (tmp_path / "shot.usda").write_text(f'#usda 1.0\ndef "World" (references = @asset/scene.usda@<{top}>) {{}}\n')
    for first in ("c.01.usda", "c.01.00.usda"):
        write(folder / first, 1)
    engine = reader(tmp_path, "shot.usda", kind)
    engine.run(frame=2)
    assert f"asset/{name}" in engine.files_read()
    fingerprints = {engine.fingerprint()}
    for value in (5, 7):
        write(folder / name, value)
        assert engine.files_changed()
        assert height(engine) == value
        fingerprints.add(engine.fingerprint())
    assert len(fingerprints) == 3


@pytest.mark.parametrize("damage", [b"#usda 1.0\ndef {", "crashing.usdc"])
def test_mending_a_broken_layer_is_noticed(damage, tmp_path):
    if isinstance(damage, str):
        damage = (Path(__file__).parents[2] / "fixtures" / "damaged" / damage).read_bytes()
    (tmp_path / "shot.usda").write_text("#usda 1.0\n(\nsubLayers = [@./inner.usd@]\n)\n")
    (tmp_path / "inner.usd").write_bytes(damage)
    engine = reader(tmp_path, "shot.usda")
    assert engine.run()
    write(tmp_path / "inner.usd", 3)
    assert height(engine) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")
def test_where_an_open_file_cannot_be_replaced_none_stays_open(tmp_path, monkeypatch):
    monkeypatch.setattr("treadle_nodes.formats.usd_stages._MAY_HOLD_FILES", False)
    with FrameWriter(tmp_path / "inner.usdc") as writer:
        for frame in (1, 2):
            writer.write(np.full((9000, 3), frame), frame)
    (tmp_path / "shot.usda").write_text("#usda 1.0\n(\nsubLayers = [@./inner.usdc@]\n)\n")
    engine = reader(tmp_path, "shot.usda")
    assert [height(engine, frame) for frame in (1, 2, 1)] == [1, 2, 1]
    held = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    assert str(tmp_path / "inner.usdc") not in " ".join([*held, Path("/proc/self/maps").read_text()])
