"""Each kind of bad input gets one message that says where and why, exit status 1, and no file."""

from pathlib import Path

import numpy as np
import pytest

HEAT = "outputs.heat[i] = wp.abs(lift)"
SECOND_KERNEL = '[nodes.other]\ntype = "treadle.Kernel"\nwires = { geometry = "ripple.geometry" }\n[nodes.clock]'

FOUND_BY_CHECK = {
    "syntax": ([(HEAT, "outputs.heat[i] = = 1")], ["'ripple'", "line 7", "syntax"]),
    "type": ([(HEAT, "outputs.heat[i] = p")], ["'ripple'", "line 7", "vec3"]),
    "unknown port": ([("inputs.height *", "inputs.heigth *")], ["'ripple'", "line 5", "heigth"]),
    "cycle": (
        [("[nodes.clock]", SECOND_KERNEL), ('"mesh.geometry"', '"other.geometry"')],
        ["cycle", "ripple", "other"],
    ),
    "wire types": ([('"clock.time"', '"mesh.geometry"')], ["'ripple'", "wires.time", "bundle", "float"]),
    "wire to nowhere": ([('"clock.time"', '"clok.time"')], ["'ripple'", "wires.time", "clok"]),
    "unknown type": ([("treadle.Time", "treadle.Tim")], ["'clock'", "treadle.Tim"]),
    "bad value": ([("height = 0.01", 'height = "tall"')], ["'ripple'", "height", "tall"]),
    "bad toml": ([("height = 0.01", "height = ")], ["ripple.treadle", "line 20"]),
    "cut graph": ([("0, wp.abs(lift))\n'''\n", "")], ["ripple.treadle"]),
    "newer format": ([("format = 2", "format = 99")], ["ripple.treadle", "format 99"]),
}
FOUND_BY_RUNNING = {
    "bad index": ([("inputs.points[i]", "inputs.points[i + 1]")], ["'ripple'", "line 4", "points", "101"]),
    "division": ([(HEAT, "outputs.heat[i] = float(7 / (i - 50))")], ["'ripple'", "line 7", "by zero"]),
    "missing mesh": ([("bunny.obj", "gone.obj")], ["'mesh'", "gone.obj", "no such file"]),
    "allocation": (
        [
            ('dimSource = "points"', "dimCount = 3\ndim1 = 100000\ndim2 = 100000\ndim3 = 200"),
            ("i = wp.tid()", "i, j, k = wp.tid()"),
            ("heat[i]", "heat[i, j, k]"),
            ('size = "launch"', 'size = "launch", domain = "whole"'),
        ],
        ["'ripple'", "memory"],
    ),
}


@pytest.mark.parametrize("kind", [*FOUND_BY_CHECK, *FOUND_BY_RUNNING])
def test_a_bad_graph(kind, scene, treadle, failure):
    edits, words = (FOUND_BY_CHECK | FOUND_BY_RUNNING)[kind]
    for old, new in edits:
        scene.edit(old, new)
    commands = [["run"], ["run", "--save", "clock.time=####.npy", "--save", "ripple.geometry=a.usdc"]]
    for command in commands + [["check"]] * (kind in FOUND_BY_CHECK):
        message = failure(*command, scene.graph)
        assert [word for word in words if word not in message] == [], message
    assert scene.written() == []


def test_a_truncated_mesh(scene, failure):
    scene.mesh.write_text(scene.mesh.read_text()[:-5])
    assert f"node 'mesh': cannot read {scene.mesh}, line 200: " in failure("run", scene.graph)


def test_a_late_fault_names_its_frame_and_keeps_earlier_frames_and_the_old_stage(scene, failure):
    scene.edit("inputs.points[i]", "inputs.points[i + int(inputs.time * 9.0)]")
    Path("a.usdc").write_text("old")
    message = failure("run", scene.graph, "--trust", "--save", "ripple.geometry=a.usdc", "--save", "clock.frame=#.npy")
    assert message.startswith("error: frame 3: node 'ripple'")
    assert scene.written() == ["1.npy", "2.npy", "a.usdc"]
    assert (np.load("2.npy"), Path("a.usdc").read_text()) == (2, "old")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("rnu", "rnu"),
        ("run", "GRAPH"),
        ("check", "FILE"),
        ("run gone.treadle", "gone.treadle"),
        ("run bunny.obj", "bunny.obj"),
        ("run example:riple", "choose from ripple"),
        ("edit example:riple", "choose from ripple"),
        ("run ripple.treadle --fast", "--fast"),
        ("run ripple.treadle --frames soon", "--frames soon"),
        ("run ripple.treadle --frames 9-1", "ends before it starts"),
        ("run ripple.treadle --threads 0", "--threads"),
        ("run ripple.treadle --device cuda:99", "cuda:99"),
        ("run ripple.treadle --set height=1", "expected node.input=VALUE"),
        ("run ripple.treadle --set ripple.heigth=1", "did you mean 'height'"),
        ("run ripple.treadle --set ripple.height=tall", "expected a number"),
        ("run ripple.treadle --set ripple.height=0,5", "expected a number"),
        ("run ripple.treadle --save a.npy", "expected node.output=PATH"),
        ("run ripple.treadle --save riple.points=a.npy", "did you mean 'ripple'"),
        ("run ripple.treadle --save ripple.height=a.npy", "no output 'height'"),
        ("run ripple.treadle --save ripple.points=a.txt", "must be one of"),
        ("run ripple.treadle --save ripple.points=", "must be one of"),
        ("run ripple.treadle --save ripple.heat=a.obj", "--save ripple.heat: cannot write a.obj"),
        ("run ripple.treadle --save ripple.points=bunny.obj/a.npy", "not a folder"),
        ("run ripple.treadle --save ripple.points=a.npy --frames 1-2", "a.####.npy"),
        ("run ripple.treadle --save ripple.points=a.npy --save ripple.heat=./a.npy", "another --save"),
    ],
)
def test_a_bad_argument(arguments, words, scene, failure):
    assert words in failure(*arguments.split())
    assert scene.written() == []


def test_two_frames_are_not_read_as_one(scene, failure):
    assert "such as 1-48" in failure("run", scene.graph, "--frames", "1 48")


def test_a_graph_cannot_send_escapes_to_the_terminal(scene, failure):
    scene.edit("bunny.obj", "\\u001b[2J.obj")
    message = failure("run", scene.graph)
    assert "\x1b" not in message
    assert "\\x1b[2J.obj" in message
