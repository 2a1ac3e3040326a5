"""OpenVDB's own library, which comes with Blender, writes what we read and reads what we write."""

import json
import subprocess

import numpy as np
import pytest

import treadle as wp
from treadle_nodes.formats import FileError, Target, load, save, write_file

PEER = """
import glob, json, sys
sys.path += glob.glob(sys.prefix + "/**/site-packages/bpy/*/python/lib/**/site-packages", recursive=True)
import bpy, openvdb as vdb
if not sys.argv[1:]:
    ball = vdb.createLevelSetSphere(1.0, (0.3, 0, -0.2), 0.25)
    fog, flow, mask, twin = vdb.FloatGrid(), vdb.Vec3SGrid((1, 2, 3)), vdb.BoolGrid(), ball.copy()
    ball.name, fog.name, flow.name, mask.name, twin.name = "ball", "fog", "flow", "mask", "twin"
    fog.fill((-16, 0, 0), (-1, 15, 20), 0.5), fog.fill((4096, 0, 0), (4223, 127, 127), 2.0)
    fog.gridClass, fog.saveFloatAsHalf = "fog volume", True
    fog.transform = vdb.createLinearTransform([[0, 0.5, 0, 0], [-0.5, 0, 0, 0], [0, 0, 0.25, 0], [1, 2, 3, 1]])
    flow.getAccessor().setValueOn((-1, 2, -3), (4, 5, 6)), flow.getAccessor().setValueOff((-1, 2, -4), (7, 8, 9))
    twin.transform = vdb.createLinearTransform(2.0)
    vdb.write("theirs.vdb", [ball, mask, fog, flow, twin])
def outline(grid):
    values = [(each.min, each.value, each.active) for each in grid.citerOnValues()]
    off = [grid.getConstAccessor().getValue(at) for at in ((1, 0, -1), (-1, 2, -4), (99, 0, 0))]
    return [grid.gridClass, grid.transform.indexToWorld((1, 2, 3)), off, values]
print(json.dumps([{grid.name: outline(grid) for grid in vdb.readAll(name)[0]} for name in sys.argv[1:]]))
"""


@wp.kernel
def sample(volume: wp.uint64, places: wp.array[wp.vec3], values: wp.array[float]):
    i = wp.tid()
    values[i] = wp.volume_sample_f(volume, wp.volume_world_to_index(volume, places[i]), wp.Volume.LINEAR)


def sampled(volume, *places):
    values = wp.zeros(len(places), dtype=float, device="cpu")
    wp.launch(sample, len(places), [volume.id, wp.array(places, dtype=wp.vec3, device="cpu"), values], device="cpu")
    return values.numpy().tolist()


def test_grids_cross_both_ways_with_their_tiles_names_classes_and_places(bpy_python, tmp_path):
    def peer(*names):
        printed = subprocess.run([bpy_python, "-c", PEER, *names], cwd=tmp_path, capture_output=True, check=True).stdout
        return json.loads(printed.splitlines()[-1])

    peer()
    with pytest.warns(UserWarning, match="'mask'"):
        geometry = load(tmp_path / "theirs.vdb")
    assert sampled(geometry.volumes["ball"], (0.3, 0, -0.2), (1.5, 0, -0.25), (9, 0, 0)) == pytest.approx(
        [-0.75, 0.2, 0.75], abs=0.01
    )
    assert sampled(geometry.volumes["fog"], (-1, -3, 4), (-9, 2060, 9), (5, 5, 5)) == [0.5, 2, 0]
    for codec in ("none", "zip", "blosc"):
        write_file(Target(tmp_path / f"{codec}.vdb", compression=codec), geometry)
    save(tmp_path / "both.nvdb", load(tmp_path / "zip.vdb"))
    save(tmp_path / "again.vdb", load(tmp_path / "both.nvdb"))
    save(tmp_path / "made.vdb", wp.Volume.load_from_numpy(np.full((1, 1, 1), -1, np.float32), bg_value=3.0))
    theirs, *ours, made = peer("theirs.vdb", "none.vdb", "zip.vdb", "blosc.vdb", "again.vdb", "made.vdb")
    del theirs["mask"]
    assert all(each == theirs for each in ours)
    assert made["distance"][0] == "level set"

    whole = (tmp_path / "zip.vdb").read_bytes()
    for size in range(1, len(whole), len(whole) // 23):
        (tmp_path / "cut.vdb").write_bytes(whole[:size])
        with pytest.raises(FileError, match=r"cut\.vdb"):
            load(tmp_path / "cut.vdb")
