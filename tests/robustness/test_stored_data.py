"""Seeded damage to checkpoints, bakes and a host's messages gives the right values or a clear error."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from treadle_blender.protocol import Pipe, SharedMemory
from treadle_nodes.formats import FileError
from treadle_nodes.formats.bakes import Bake
from treadle_ogn import Engine, Graph, GraphError

BAKE = Path(__file__).parents[1] / "fixtures" / "format1" / "everything.bake"
BYTES = [*b'0189-.e"[]{},: \n\0\x7f\xff']


def contents(bundle):
    return {name: (bundle.domain(name), array.dtype, array.numpy().tobytes()) for name, array in bundle.items()}


@pytest.fixture
def engine():
    graph = Graph()
    graph.add("treadle.Grid", "grid", inputs={"dims": [2, 2]})
    begin, end = graph.add_zone()
    graph.add_port(begin, "inputs", "speed", "float[3]")
    graph.add("treadle.SetAttribute", "mark")
    wires = {f"{begin}.geometry": "grid.geometry", "mark.geometry": f"{begin}.geometry"}
    wires |= {"mark.value": f"{begin}.deltaSeconds", f"{end}.geometry": "mark.geometry"}
    graph.set("mark.name", "step")
    for target, source in wires.items():
        graph.connect(source, target)
    graph.rename(end, "out")
    return Engine(graph)


def test_a_checkpoint_with_damaged_bytes_is_refused_or_right(engine, mistyped, chance):
    whole, expected, refused = engine.checkpoint(3), contents(engine.evaluate("out.geometry", 4)), 0
    for _ in range(600):
        at = chance.randrange(len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :]
        engine.clear_cache()
        try:
            assert engine.restore(chance.choice([flipped, flipped, whole[:at], mistyped(whole, BYTES)])) == 3
        except GraphError:
            refused += 1
        assert contents(engine.evaluate("out.geometry", 4)) == expected
    assert 300 < refused < 600


def test_a_checkpoint_with_any_manifest_is_refused_or_evaluates(engine, spoiled):
    arrays, refused = dict(np.load(io.BytesIO(engine.checkpoint(3)))), 0
    for _ in range(400):
        manifest = json.dumps(spoiled(json.loads(arrays["manifest"].tobytes()))).encode()
        np.savez(stream := io.BytesIO(), **{**arrays, "manifest": np.frombuffer(manifest, np.uint8)})
        engine.clear_cache()
        try:
            engine.restore(stream.getvalue())
        except GraphError:
            refused += 1
            assert not engine.cached_frames()
        assert all(error.cause is None or isinstance(error.cause, GraphError) for error in engine.run(["out"], 4))
    assert 200 < refused < 400


@pytest.fixture
def bake(tmp_path):
    return Bake(shutil.copytree(BAKE, tmp_path / "copy.bake"))


def test_a_frame_with_damaged_bytes_is_refused_or_right(bake, mistyped, chance):
    expected, refused = contents(bake.load(record := bake.read_record(3))), 0
    for file in chance.choices([bake.frame_path(3), *bake.array_paths(record)], k=400):
        whole = file.read_bytes()
        file.write_bytes(mistyped(whole, BYTES))
        try:
            assert contents(bake.load(bake.read_record(3))) == expected
        except FileError:
            refused += 1
        file.write_bytes(whole)
    assert 300 < refused < 400


def test_a_bake_with_any_manifest_or_record_is_refused_or_read(bake, spoiled):
    manifest, record, read = json.loads(bake.manifest_path.read_bytes()), bake.read_record(3), 0
    for _ in range(400):
        bake.manifest_path.write_text(json.dumps(spoiled(manifest)))
        with contextlib.suppress(FileError):
            found = bake.read_manifest()
            assert found.start <= found.end and found.fps > 0
        attributes = spoiled(record["attributes"])
        digest = hashlib.sha256(json.dumps(attributes, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
        bake.frame_path(3).write_text(json.dumps({"frame": 3, "sha256": digest, "attributes": attributes}))
        with contextlib.suppress(FileError):
            read += bool(contents(bake.load(bake.read_record(3))))
    assert 0 < read < 300


def test_messages_arrive_whole_however_they_are_cut_and_whatever_lies_between(chance, mistyped):
    sent = [{"kind": "progress", "text": mistyped("a\nb", [*'\n\r\0é"\\\u2028', "x" * 70_000])} for _ in range(100)]
    reading, writing = os.pipe()

    def send():
        for message in sent:
            noise = chance.choice([b"[1]", b'{"frame": 1}', b"[" * 100_000, mistyped(b"a wrapper's banner", BYTES)])
            os.write(writing, noise + b"\n")
            if chance.random() < 0.5:
                Pipe(-1, writing).send(**message)
                continue
            line = json.dumps(message).encode() + b"\r\n"
            for piece in (line[: (cut := chance.randrange(len(line)))], line[cut:]):
                os.write(writing, piece)
        os.write(writing, b'{"kind": "cut sho')
        os.close(writing)

    threading.Thread(target=send, daemon=True).start()
    assert list(Pipe(reading, -1).messages()) == sent
    os.close(reading)


def test_any_arrays_cross_shared_memory(chance):
    writer = SharedMemory()
    reader = SharedMemory(writer.handle)
    for turn in range(60):
        shapes = [(chance.randrange(1 + turn**2), *chance.choice([(), (3,), (4, 4)])) for _ in range(turn % 5)]
        arrays = [np.random.default_rng(turn).integers(0, 99, shape).astype(chance.choice("?Bifd")) for shape in shapes]
        entries = [{} for _ in arrays]
        for room, values in zip(writer.reserve(zip(entries, arrays, strict=True)), arrays, strict=True):
            room[...] = values
        for entry, values in zip(json.loads(json.dumps(entries)), arrays, strict=True):
            np.testing.assert_array_equal(reader.view(entry, writer.size), values, strict=True)
    writer.close()
