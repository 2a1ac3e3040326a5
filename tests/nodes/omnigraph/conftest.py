import json
import re
from types import SimpleNamespace

import pytest

from treadle_nodes.omnigraph import import_scene
from treadle_ogn import Engine, Graph

SHEET = """
    int[] faceVertexCounts = [4]
    int[] faceVertexIndices = [0, 2, 3, 1]
    point3f[] points = [(-1, 0, -1), (1, 0, -1), (-1, 0, 1), (1, 0, 1)]
"""


class Stage:
    """Writes a stage as OmniGraph stores one. In a node's line, `<- a.b, c.d` stands for its connections."""

    def __init__(self, folder):
        self.file = folder / "scene.usda"
        self.header = "startTimeCode = 0\nendTimeCode = 48\ntimeCodesPerSecond = 24\nmetersPerUnit = 0.01"
        self.nodes, self.prims = [], []

    def node(self, name, type, *lines):
        type = type if "." in type else f"omni.warp.{type}" if type.startswith("Warp") else f"omni.graph.nodes.{type}"
        position = f"uniform float2 ui:nodegraph:node:pos = ({100 * len(self.nodes)}, -7.5)"
        body = "\n".join([*map(self._line, lines), f'token node:type = "{type}"', position])
        self.nodes.append(f'def OmniGraphNode "{name}"\n{{\n{body}\n}}')

    def kernel(self, name, body, *lines, ports=(), newline="\n"):
        code = f"import warp as wp\n\n@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n    {body}\n"
        code = code.replace("; ", "\n    ").replace("\n", newline)
        described = f"string state:userAttrDescs = '{json.dumps(list(ports))}'"
        self.node(name, "WarpKernel", f"string inputs:codeStr = {json.dumps(code)}", described, *lines)
        return code

    def prim(self, name, type="Mesh", body=SHEET, translate=None, scale=(1, 1, 1)):
        if translate:
            body += f"\ndouble3 xformOp:translate{translate if isinstance(translate, str) else f' = {translate}'}"
            body += f"\nfloat3 xformOp:scale = {scale}"
            body += '\nuniform token[] xformOpOrder = ["xformOp:translate", "xformOp:scale"]'
        self.prims.append(f'def {type} "{name}"\n{{\n{body}\n}}')

    def write(self):
        graph = 'def OmniGraph "Graph"\n{\n' + "\n".join(self.nodes) + "\n}"
        world = "\n".join([graph, *self.prims])
        self.file.write_text(f'#usda 1.0\n(\n{self.header}\n)\ndef Xform "World"\n{{\n{world}\n}}\n')
        return self.file

    def imported(self):
        """The result, with an engine for the graph as it is after saving and loading."""
        result = import_scene(self.write())
        result.graph.save()
        graph = Graph.load(result.graph.path)
        return SimpleNamespace(graph=graph, engine=Engine(graph), notes=result.notes, placeholders=result.placeholders)

    @staticmethod
    def _line(line):
        declaration, arrow, ends = line.partition(" <- ")
        if not arrow:
            return line if line.startswith("def ") else f"custom {line}"
        if declaration.startswith("rel "):
            return f"custom {declaration} = </World/Graph/{ends.replace('.', '/outputs_')}>"
        paths = [end if ":" in end else end.replace(".", ".outputs:") for end in ends.split(", ")]
        listed = ", ".join(f"</World/Graph/{path}>" for path in paths)
        return f"custom {declaration}\nprepend {re.sub(' = .*', '', declaration)}.connect = [{listed}]"


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


@pytest.fixture
def deformer(stage):
    """A sheet is read, rippled by a kernel with CRLF line ends, and written to a second sheet."""
    stage.node("tick", "omni.graph.action.OnTick", "bool inputs:onlyPlayback = 1", "uint inputs:framePeriod = 0")
    stage.node("loaded", "omni.graph.action_nodes.OnLoaded")
    stage.node("height", "ConstantFloat", "float inputs:value = 0.1")
    stage.node(
        "read",
        "ReadPrimAttribute",
        *("rel inputs:prim = </World/In>", 'token inputs:name = "points"', "timecode inputs:usdTimecode = nan"),
    )
    stage.code = stage.kernel(
        "ripple",
        "i = wp.tid(); p = inputs.points[i]; "
        "outputs.points[i] = p + wp.vec3(0.0, inputs.height * wp.sin(p[0] + inputs.time), 0.0)",
        *("uint inputs:execIn <- loaded.execOut, tick.tick", 'token inputs:dimSource = "points"'),
        *("point3f[] inputs:points <- read.value", "float inputs:time <- tick.time", "point3f[] outputs:points"),
        *("float inputs:height = 3 <- height.inputs:value", 'token inputs:device = "cpu"', "token inputs:codeFile"),
        ports=[{"port_type": 0, "base_name": name} for name in ("time", "gone", "points")],
        newline="\r\n",
    )
    stage.node(
        "write",
        "WritePrimAttribute",
        *("uint inputs:execIn <- ripple.execOut", "rel inputs:prim = </World/Out>", 'token inputs:name = "points"'),
        *("token inputs:value <- ripple.points", "bool inputs:usdWriteBack = 1"),
    )
    stage.prim("In", translate=(5, 0, 0))
    stage.prim("Out", translate=(0, 25, 0))
    return stage
