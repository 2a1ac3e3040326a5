"""A tree for each group of a `Bvh`'s boxes or a mesh's faces, laid out as a mesh's is, one after another.

A group's span is its number, how many items come before its own, and how many it has. Its root is its span's index.
"""

from treadle.builtins.library import isnan, tid
from treadle.frontend.definitions import builtin
from treadle.memory.array import array
from treadle.runtime.kernel import kernel
from treadle.spatial.kernels.buffers import Buffer, _read
from treadle.spatial.kernels.tree import NAN, Face, Node, _as_node, _node_box
from treadle.types.api import uint64, vec3, vec3i
from treadle.types.layout import layout_of

NODE_BYTES = layout_of(Node).size


@builtin
def _group_root(spans: Buffer, group: int) -> int:
    low, high = 0, spans.length
    while low < high:
        middle = (low + high) // 2
        found = _read(spans, vec3i, middle).x
        if found == group:
            return middle
        if found < group:
            low = middle + 1
        else:
            high = middle
    return -1


@builtin
def _group_tree(spans: Buffer, nodes: Buffer, root: int):
    """A group's nodes, and how many items it has."""
    span = _read(spans, vec3i, root)
    return Buffer(nodes.address + uint64(2 * span.y) * uint64(NODE_BYTES), nodes.stride, 2 * span.z), span.z


@kernel
def list_groups(groups: array[int], order: array[int], keys: array[int], places: array[int]):
    at = tid()
    keys[at], places[at] = groups[order[at]], at


@kernel(repeatable=False)
def place_boxes(
    places: array[int],
    slots: array[int],
    order: array[int],
    lowers: array[vec3],
    uppers: array[vec3],
    nodes: array[Node],
):
    at = tid()
    item = order[places[at]]
    lower, upper = lowers[item], uppers[item]
    if isnan(lower) or isnan(upper):
        lower, upper = vec3(NAN), vec3(NAN)
    nodes[slots[at]] = _as_node(Face(lower, upper, vec3(), vec3(), vec3(), item))


@kernel(repeatable=False)
def place_faces(places: array[int], slots: array[int], whole: array[Node], nodes: array[Node]):
    at = tid()
    nodes[slots[at]] = whole[len(slots) + places[at]]


@builtin
def _box_at(tree: array[Node], node: int):
    if 2 * node >= len(tree):
        return tree[node].a, tree[node].b
    return _node_box(tree[node])


@kernel(repeatable=False)
def fit_groups(spans: array[vec3i], nodes: array[Node]):
    group, _ = tid()
    span = spans[group]
    tree = nodes[2 * span.y : 2 * (span.y + span.z)]
    for node in range(span.z - 1, 0, -1):
        tree[node] = Node(*_box_at(tree, 2 * node), *_box_at(tree, 2 * node + 1), vec3(), 0.0)
    tree[0] = Node(vec3(NAN), vec3(NAN), *_box_at(tree, 1), vec3(), 0.0)
