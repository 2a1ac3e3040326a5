"""The limits in the manual are the real ones. Those of files, subgraphs and wedges are also tried beside their code."""

import importlib
import re
from pathlib import Path

import pytest

import treadle as wp
from treadle.hosting import Cancellation, compile_kernel, load_source
from treadle_ogn import Graph, GraphError

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
ROWS = {
    "a graph, `.ogn` or code file": "treadle_ogn.base.text_files.MAX_FILE_BYTES",
    "nodes in a graph": "treadle_ogn.model.graph_reader.MAX_NODES",
    "a node's own ports": "treadle_ogn.definitions.wrangle_ports.MOST_PORTS",
    "nesting of subgraphs": "treadle_ogn.model.expansion.MAX_DEPTH",
    "nesting of a placeholder's values": "treadle_ogn.model.graph_reader.MAX_NESTING",
    "elements of a domain that": "treadle_ogn.launching.wrangling.functions.MOST_NEW_ELEMENTS",
    "variants of a wedge": "treadle_cli.wedge.varied_values.MOST_VARIANTS",
    "a Kernel node's text": "treadle.runtime.loading.MOST_CHARACTERS",
    "operations": "treadle.ir.builder.MOST_OPERATIONS",
    "passes of a loop": "treadle.frontend.statements.MOST_STATIC_PASSES",
    "components of a vector": "treadle.types.composites.MOST_COMPONENTS",
    "numbers in a struct": "treadle.types.structs.MOST_STRUCT_SCALARS",
    "items of a constant": "treadle.frontend.constants.MOST_ITEMS",
    "bits of a constant": "treadle.frontend.constants.MOST_INTEGER_BITS",
    "dimensions of an array": "treadle.types.array_annotations.MOST_DIMENSIONS",
    "elements on an axis": "treadle.types.layout.LONGEST_AXIS",
    "dimensions of a launch": "treadle.runtime.launch.MOST_LAUNCH_AXES",
    "threads in a block": "treadle.frontend.tiles.blocks.MOST_BLOCK_DIM",
    "CPU threads": "treadle.runtime.cpu.pool.MOST_THREADS",
}


def compiled(body="pass", top=""):
    text = f"{top}\n@wp.kernel\ndef k(a: wp.array[float]):\n    x = a[0]\n    {body}\n    a[0] = x"
    return compile_kernel(load_source(text, filename="k.py")["k"], [wp.array[float]])


def calls(depth, call="f{0}(x)"):
    chain = [f"@wp.func\ndef f{at + 1}(x: float): return {call.format(at)}\n" for at in range(depth)]
    return compiled(f"x = f{depth}(x)", "@wp.func\ndef f0(x: float): return x * x + 1.0\n" + "".join(chain))


def branches(count):
    return compiled("if x < 0.0: x = 1.0" + "".join(f"\n    elif x < {at}.5: x = {at}.0" for at in range(count)))


def placeholder(depth):
    return Graph.from_text(f"format = 2\n[nodes.a]\ntype = 'x.Y'\nvalue = {'[' * depth}{']' * depth}")


def struct(vectors):
    members = "".join(f"    m{at}: V\n" for at in range(vectors))
    return compiled(top=f"V = wp.types.vector(4096, float)\n@wp.struct\nclass S:\n{members}")


def ports(count):
    return Graph().add("treadle.Kernel", ports={"inputs": {f"p{at}": "float" for at in range(count)}})


def test_the_page_gives_the_numbers_in_the_code():
    stated = re.findall(r"^\| (.*) \| ([\d,]+)( MiB)?", PAGE, re.MULTILINE)
    for (what, number, unit), (start, name) in zip(stated, ROWS.items(), strict=True):
        module, _, constant = name.rpartition(".")
        assert what.startswith(start)
        assert int(number.replace(",", "")) << 20 * bool(unit) == getattr(importlib.import_module(module), constant)


@pytest.mark.parametrize(
    ("make", "allowed", "refused", "message"),
    [
        (ports, 1024, 1025, "at most 1024 inputs"),
        (placeholder, 31, 33, "more than 32 deep"),
        (lambda size: compiled(top="#" * size), 999_900, 1_000_000, "1,000,000 characters"),
        (lambda count: compiled(f"for i in range(wp.static({count})): pass"), 4096, 4097, "at most 4096 passes"),
        (lambda size: compiled(top=f"V = wp.types.vector({size}, float)"), 4096, 4097, "1 to 4096 components"),
        (struct, 16, 17, "more than 65536 numbers"),
        (lambda count: compiled(top=f"T = (0,) * {count}"), 60_000, 65_537, "too large"),
        (lambda bits: compiled(top=f"N = 1 << {bits}"), 4000, 4097, "too large"),
        (calls, 40, 500, "nested too deeply"),
        (branches, 100, 900, "nested too deeply"),
        (lambda count: compiled("x = x" + " + a[1]" * count), 200, 5000, "nested too deeply"),
        (lambda rank: wp.zeros((1,) * rank), 8, 9, "0 to 8 dimensions"),
        (lambda size: wp.zeros((0, size)), 2**31 - 1, 2**31, "at most 2,147,483,647"),
        (lambda size: wp.zeros((size, size)), 2**10, 2**25, "does not fit in memory"),
    ],
)
def test_up_to_a_limit_works_and_beyond_it_is_refused(make, allowed, refused, message):
    make(allowed)
    with pytest.raises(wp.TreadleError, match=message):
        make(refused)


def test_a_file_of_too_many_nodes_is_refused_before_any_is_made():
    with pytest.raises(GraphError, match="at most 100,000 nodes"):
        Graph.from_text("format = 2\n[nodes]\n" + "".join(f"n{at} = {{}}\n" for at in range(100_001)))


def test_hopeless_unrolling_is_refused_early_unless_a_branch_may_end_it():
    loops = "for i in range(wp.static(4096)):\n        {}for j in range(wp.static(100)): x = x * x + 1.0"
    with pytest.raises(wp.CompileError, match="unrolling this loop would make more than 200,000"):
        compiled(loops.format(""))
    compiled(loops.format("if wp.static(i < 5):\n            "))


def test_code_that_grows_without_end_can_be_cancelled():
    (token := Cancellation()).cancel()
    with token, pytest.raises(wp.Cancelled):
        calls(30, "f{0}(f{0}(x))")
