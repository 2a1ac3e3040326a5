import numpy as np
import pytest
from pxr import Sdf, Usd

from treadle import TreadleError, TrustError
from treadle_cli import main
from treadle_nodes.omnigraph import import_scene
from treadle_ogn import Engine, Graph, NodeError

CORNERS = np.array([(-1, 0, -1), (1, 0, -1), (-1, 0, 1), (1, 0, 1)], float)


def rippled(seconds):
    return CORNERS + np.outer(0.1 * np.sin(CORNERS[:, 0] + seconds), (0, 1, 0))


def test_a_kernel_keeps_its_name_code_ports_values_wires_and_position(deformer):
    result = deformer.imported()
    node = result.graph.node("ripple")
    assert (result.notes, result.placeholders) == ((), {})
    assert list(result.graph.nodes) == ["tick", "loaded", "height", "read", "ripple", "write"]
    assert "\r\n" in node.values["codeStr"] == deformer.code
    assert [(port.name, str(port.type)) for port in node.user_inputs] == [
        ("time", "float"),
        ("points", "pointf[3][]"),
        ("height", "float"),
    ]
    assert (node.type, node.position, node.values["height"]) == ("treadle.Kernel", (400, -7.5), 3)
    assert node.wires["execIn"] == ("loaded.execOut", "tick.tick")
    assert result.graph.get("height.value") == 0.1
    assert vars(result.graph.timeline) == {"start": 0, "end": 48, "fps": 24}
    for frame in (0, 30, 12):
        np.testing.assert_allclose(
            result.engine.evaluate("ripple.points", frame).numpy(), rippled(frame / 24), atol=1e-6
        )


@pytest.mark.parametrize("suffix", [".usda", ".usdc", ".usd"])
def test_the_command_imports_and_the_graph_runs_from_another_folder(deformer, tmp_path, capfd, suffix):
    scene, graph = tmp_path / f"shot{suffix}", tmp_path / "graphs" / "a.treadle"
    Sdf.Layer.FindOrOpen(str(deformer.write())).Export(str(scene))
    before = scene.read_bytes()
    assert main(["import", str(scene), "-o", str(graph)]) == 0
    assert "6 nodes" in capfd.readouterr().out
    assert main(["run", str(graph), "--frames", "3-5"]) == 1
    assert "outside the graph's folder" in capfd.readouterr().err
    assert main(["run", str(graph), "--frames", "3-5", "--trust"]) == 0
    assert scene.read_bytes() == before
    assert sorted(path.name for path in graph.parent.iterdir()) == ["a.out.usdc", "a.treadle"]
    composed = Usd.Stage.Open(str(graph.with_name("a.out.usdc")))
    points = composed.GetAttributeAtPath("/World/Out.points")
    assert (points.GetTimeSamples(), composed.GetEndTimeCode()) == ([3, 4, 5], 48)
    np.testing.assert_allclose(points.Get(4), rippled(4 / 24), atol=1e-6)
    assert list(composed.GetAttributeAtPath("/World/Out.faceVertexCounts").Get()) == [4]


def test_importing_writes_nothing_and_never_aims_at_an_existing_graph(deformer, tmp_path):
    (tmp_path / "scene.treadle").write_text("mine")
    graph = import_scene(deformer.write()).graph
    assert (graph.path.name, graph.modified, graph.path.exists()) == ("scene-2.treadle", True, False)


TYPED = [
    ("bool", "1", "bool", True),
    ("uchar", "200", "uchar", 200),
    ("uint64", "18446744073709551615", "uint64", 2**64 - 1),
    ("half", "0.5", "half", 0.5),
    ("timecode", "2.5", "timecode", 2.5),
    ("int3", "(1, 2, 3)", "int[3]", (1, 2, 3)),
    ("texCoord2f", "(0.1, 0.2)", "texcoordf[2]", (0.1, 0.2)),
    ("color4d", "(1, 2, 3, 4)", "colord[4]", (1, 2, 3, 4)),
    ("quatf", "(4, 1, 2, 3)", "quatf[4]", (1, 2, 3, 4)),
    ("quatd[]", "[(4, 1, 2, 3)]", "quatd[4][]", ((1, 2, 3, 4),)),
    ("matrix2d", "((1, 2), (3, 4))", "matrixd[2]", ((1, 2), (3, 4))),
    ("matrix2d[]", "[((1, 2), (3, 4))]", "matrixd[2][]", (((1, 2), (3, 4)),)),
    ("token", '"oak"', "token", "oak"),
    ("float[]", "[1.5, 2]", "float[]", (1.5, 2)),
    ("bool[]", "[1, 0]", "bool[]", (True, False)),
]


def test_every_kind_of_value_is_kept_read_and_written(stage, tmp_path):
    stage.kernel("k", "pass", *(f"{usd} inputs:v{i} = {text}" for i, (usd, text, _, _) in enumerate(TYPED)))
    stage.prim("From", "Scope", "\n".join(f"custom {usd} v{i} = {text}" for i, (usd, text, _, _) in enumerate(TYPED)))
    stage.prim("To", "Scope", "\n".join(f"custom {usd} v{i}" for i, (usd, *_) in enumerate(TYPED)))
    for i in range(len(TYPED)):
        name = f'token inputs:name = "v{i}"'
        stage.node(
            f"r{i}", "ReadPrimAttribute", 'token inputs:primPath = "/World/From"', "bool inputs:usePath = 1", name
        )
        stage.node(
            f"w{i}", "WritePrimAttribute", "rel inputs:prim = </World/To>", name, f"token inputs:value <- r{i}.value"
        )
    result = stage.imported()
    assert (result.notes, result.engine.run()) == ((), [])
    composed, node = Usd.Stage.Open(str(tmp_path / "scene.out.usdc")), result.graph.node("k")
    for i, (_, _, kind, value) in enumerate(TYPED):
        assert (str(node.inputs[f"v{i}"].type), node.values[f"v{i}"]) == (kind, value)
        read = result.engine.evaluate(f"r{i}.value")
        assert read == value if kind == "token" else np.allclose(read.numpy() if "[]" in kind else read, value)
        assert (
            composed.GetAttributeAtPath(f"/World/To.v{i}").Get(0)
            == composed.GetAttributeAtPath(f"/World/From.v{i}").Get()
        )


def test_time_samples_become_keyframes_at_the_stages_rate(stage):
    stage.header = "startTimeCode = 10\nendTimeCode = 100\ntimeCodesPerSecond = 60\nframesPerSecond = 30"
    samples = (
        "float inputs:a\nfloat inputs:a.timeSamples = {10: 0, 50: 8}",
        "int inputs:b\nint inputs:b.timeSamples = {10: 1, 50: 9}",
    )
    stage.kernel("k", "outputs.both[0] = wp.vec2(inputs.a, float(inputs.b))", *samples, "float2 outputs:both")
    result = stage.imported()
    assert vars(result.graph.timeline) == {"start": 5, "end": 50, "fps": 30}
    assert [result.engine.evaluate("k.both", frame) for frame in (5, 20, 25)] == [(0, 1), (6, 1), (8, 9)]


def test_port_descriptions_launch_ranks_and_textures(stage):
    stage.node("side", "ConstantInt", "int inputs:value = 3")
    stage.kernel(
        "paint",
        "u, v = wp.tid(); outputs.shade[u, v] = float(10 * u + v + len(inputs.shade))",
        *("int inputs:dimCount = 2", "int inputs:dim1 = 2", "int inputs:dim2 <- side.inputs:value"),
        *("float[] inputs:shade", "float[] outputs:shade"),
        ports=[
            {"port_type": 0, "base_name": "shade", "optional": True},
            {"port_type": 1, "base_name": "shade", "array_shape_source": 1},
        ],
    )
    ports = ("float[] inputs:x <- paint.shade", "float[] outputs:y")
    stage.kernel("flat", "i = wp.tid(); outputs.y[i] = -inputs.x[i]", 'token inputs:dimSource = "x"', *ports)
    stage.kernel("pick", "outputs.y[0] = inputs.x[1, 2]", *ports)
    sizes = ("int inputs:dim1 <- side.inputs:value", "int inputs:dim2 = 2", 'string inputs:uri = "dynamic://a"')
    stage.node("picture", "WarpTextureWrite", "color4f[] inputs:data = [] <- flat.y", *sizes)
    result = stage.imported()
    assert result.notes == ()
    assert result.engine.evaluate("picture.image").numpy().tolist() == [[0, -1, -2], [-10, -11, -12]]
    assert result.engine.evaluate("pick.y").numpy().tolist() == [12]


def test_bundle_ports_and_names_that_are_ours(stage):
    stage.node("grid", "WarpGridCreate", "float2 inputs:size = (2, 2)")
    stage.kernel(
        "k",
        "i = wp.tid(); outputs.points[i] = inputs.points[i] * inputs.geometry * inputs.a_b",
        *("rel inputs:points <- grid.mesh", 'def Output "outputs_points" {}', 'token inputs:dimSource = "points"'),
        *("float inputs:geometry = 2", "float inputs:a:b = 3", 'string inputs:label = "x"'),
        ports=[{"port_type": side, "base_name": "points", "data_type_name": "point3f"} for side in (0, 1)],
    )
    stage.node("write", "WritePrimsV2", "rel inputs:primsBundle <- k.points", "rel inputs:prims = </World/New>")
    result = stage.imported()
    np.testing.assert_allclose(result.engine.evaluate("write.geometry")["points"].numpy(), 6 * CORNERS)
    assert ["geometry_2" in result.notes[0], "label" in result.notes[1], len(result.notes)] == [True, True, 2]


def test_a_code_file_is_found_from_the_layer_that_names_it(stage, tmp_path):
    stage.node(
        "k",
        "omni.warp.graph.Kernel",
        'token inputs:codeProvider = "file"',
        'token inputs:codeFile = "k.py"',
        "int outputs:n",
    )
    (tmp_path / "k.py").write_text("@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n    outputs.n[0] = 7\n")
    (tmp_path / "shots").mkdir()
    shot = tmp_path / "shots" / "shot.usda"
    shot.write_text(f"#usda 1.0\n(\nsubLayers = [@../{stage.write().name}@]\n)\n")
    graph = import_scene(shot).graph
    assert (graph.get("k.codeFile"), Engine(graph).evaluate("k.n")) == ("../k.py", 7)


def test_other_nodes_become_listed_placeholders_that_keep_values_and_wires(deformer, tmp_path, capfd):
    resolved = 'float3 attrValue = (1, 2, 3)\nstring resolvedType = "float[3]"'
    held = "customData = {dictionary omni = {dictionary graph = {" + resolved + "}}}"
    deformer.node(
        "mystery",
        "studio.Mystery",
        *(
            "uint inputs:execIn <- loaded.execOut, tick.tick",
            "double inputs:a = 2.5 <- tick.time",
            f"token inputs:b ({held})",
        ),
        *(
            "rel inputs:prim = </World/In>",
            'string inputs:text = "é\\n\\"q\\""',
            "float inputs:c.timeSamples = {1: 2, 3: 4}",
        ),
    )
    deformer.nodes[-1] = deformer.nodes[-1].replace("custom float inputs:c.", "float inputs:c.")
    deformer.kernel("after", "outputs.y[0] = inputs.x", "float inputs:x <- mystery.sum", "float outputs:y")
    assert main(["import", str(deformer.write())]) == 0
    assert "placeholder: mystery (studio.Mystery)" in capfd.readouterr().out
    graph = Graph.load(tmp_path / "scene.treadle")
    node = graph.node("mystery")
    assert (node.definition, node.type, node.position) == (None, "studio.Mystery", (600, -7.5))
    assert node.values == {"a": 2.5, "b": [1, 2, 3], "c": 2, "prim": ["/World/In"], "text": 'é\n"q"'}
    assert node.wires == {"a": ("tick.time",), "execIn": ("loaded.execOut", "tick.tick")}
    assert node.extra == {"keyframes": {"c": [[1, 2], [3, 4]]}}
    assert graph.node("after").wires == {"x": ("mystery.sum",)}
    assert "studio.Mystery" in graph.comments["comment"].text
    assert [error.node for error in Engine(graph).run()] == ["mystery"]


def test_wires_that_cannot_be_kept_are_noted(stage):
    stage.kernel("a", "pass", "float inputs:x <- b.y", "float outputs:y", "float inputs:lost <- nowhere.y")
    stage.kernel("b", "pass", "float inputs:x <- a.y", "float outputs:y", "int3 inputs:v <- a.y")
    notes = stage.imported().notes
    assert sorted(note.split(":")[0] for note in notes) == ["a.lost", "b.v", "b.x"]
    assert all(word in " ".join(notes) for word in ("nowhere", "cycle", "int[3]"))


def test_compounds_and_further_graphs_join_the_graph(stage):
    stage.node("n", "ConstantInt", "int inputs:value = 4")
    stage.kernel(
        "inner",
        "outputs.y[0] = inputs.a * inputs.b",
        "int inputs:a <- box.inputs:a",
        "int inputs:b <- box.inputs:b",
        "int outputs:y",
    )
    inner = f'def OmniGraph "Subgraph"\n{{\n{stage.nodes.pop()}\n}}'
    stage.node(
        "box",
        "CompoundSubgraph",
        "int inputs:a <- n.inputs:value",
        "int inputs:b = 5",
        "int outputs:y <- box/Subgraph/inner.y",
        inner,
    )
    stage.kernel("k", "outputs.y[0] = inputs.x + 1", "int inputs:x <- box.y", "int outputs:y")
    stage.prim("Other", "OmniGraph", stage.nodes[0].replace("= 4", "= 9"))
    engine = stage.imported().engine
    assert (engine.evaluate("k.y"), engine.evaluate("Other_n.value")) == (21, 9)


def test_the_scenes_python_never_runs(stage, tmp_path):
    code = f"open({(tmp_path / 'ran').as_posix()!r}, 'w')"
    stage.node("k", "WarpKernel", f'string inputs:codeStr = "{code}"')
    stage.node("script", "omni.graph.scriptnode.ScriptNode", f'string inputs:script = "{code}"')
    with pytest.raises(NodeError) as caught:
        stage.imported().engine.evaluate("k.execOut")
    assert isinstance(caught.value.cause, TrustError)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: "", "empty"),
        (lambda text: text[: len(text) // 2], "USD reports"),
        (lambda text: "format = 2\n", "USD"),
        (lambda text: text.replace("OmniGraphNode", "Scope"), "no OmniGraph nodes"),
        (lambda text: "#usda 1.0\n(\nsubLayers = [@gone.usda@]\n)\n", "gone.usda"),
        (lambda text: text.replace("endTimeCode = 48", "endTimeCode = 1e30"), "out of range"),
        (lambda text: text.replace("metersPerUnit = 0.01", "framesPerSecond = inf"), "above zero"),
    ],
)
def test_a_bad_scene_gives_one_message_and_leaves_the_old_graph(deformer, tmp_path, capfd, spoil, message):
    scene, graph = deformer.write(), tmp_path / "old.treadle"
    scene.write_text(spoil(scene.read_text()))
    graph.write_text("old")
    assert main(["import", str(scene), "-o", str(graph)]) == 1
    out, error = capfd.readouterr()
    assert (out, len(error.splitlines()), graph.read_text()) == ("", 1, "old")
    assert message in error and "scene.usda" in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.treadle", "scene.usda"]


def test_the_graph_cannot_replace_the_scene(deformer, tmp_path):
    with pytest.raises(TreadleError, match="USD file"):
        import_scene(deformer.write(), deformer.file)
    with pytest.raises(TreadleError, match="no such file"):
        import_scene(tmp_path / "missing.usda")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scene_saved_by_a_windows_editor_imports_again_after_it_has_run(deformer, encoding):
    scene = deformer.write()
    text = scene.read_text().replace("import warp as wp", "# größer\\r\\nimport warp as wp")
    for height in ("0.3", "0.1000"):
        scene.write_bytes(text.replace("= 0.1", f"= {height}").replace("\n", "\r\n").encode(encoding))
        graph = import_scene(scene).graph
        assert Engine(graph).run(frame=6) == []
    assert graph.get("ripple.codeStr") == "# größer\r\n" + deformer.code
    np.testing.assert_allclose(Engine(graph).evaluate("ripple.points", 6).numpy(), rippled(0.25), atol=1e-6)
