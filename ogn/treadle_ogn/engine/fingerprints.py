"""A digest of everything that results depend on, which is the same in every process and folder."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from treadle_ogn.base.file_watch import file_digest
from treadle_ogn.base.text_files import read_text
from treadle_ogn.definitions.folder_packages import helper_files
from treadle_ogn.definitions.node_types import NodeType
from treadle_ogn.engine.invalidation import port_layout, settings
from treadle_ogn.launching.context import Session
from treadle_ogn.model.records import Node, split_address


def fingerprint(names: Iterable[str], nodes: Mapping[str, Node], files: Iterable[str], session: Session) -> str:
    """Nodes are numbered in the order that their wires reach them, so names and positions count for nothing."""
    digest = hashlib.sha256(repr((session.start, session.fps)).encode())
    order = list(dict.fromkeys(names))
    numbers = {name: index for index, name in enumerate(order)}
    types: dict[NodeType | None, str] = {None: ""}
    for name in order:
        node, wires = nodes[name], []
        for port in sorted(node.wires):
            for source, output in map(split_address, node.wires[port]):
                if source not in numbers:
                    numbers[source] = len(order)
                    order.append(source)
                wires.append((port, numbers[source], output))
        if node.definition and node.definition not in types:
            types[node.definition] = _code_digest(node.definition)
        tracks = sorted(
            (port, list(map(tuple, keys))) for port, keys in node.keyframes.items() if port not in node.wires
        )
        record = (node.type, types[node.definition], node.bypass, port_layout(node), sorted(settings(node).items()))
        digest.update(repr((record, tracks, wires)).encode())
    for file in sorted(set(files)):
        digest.update(repr((file, file_digest(session.folder / file))).encode())
    return digest.hexdigest()


def type_digest(node_type: NodeType) -> str:
    """A digest of a type's definition, module and helper files, whatever their line ends."""
    code = module_digest(node_type.path.with_suffix(".py"), node_type.module_name)
    return hashlib.sha256(repr((node_type.raw, code)).encode()).hexdigest()


def module_digest(file: Path, name: str | None) -> str:
    """The same, of a module and its helper files alone."""
    texts = [read_text(each) for each in (file, *helper_files(file, name)) if each.is_file()]
    return hashlib.sha256(repr(texts).encode()).hexdigest()


def _code_digest(node_type: NodeType) -> str:
    module = ""
    if node_type.path.name:
        file = node_type.path.with_suffix(".py")
        module = "".join(map(file_digest, [file, *helper_files(file, node_type.module_name)]))
    return repr((node_type.version, node_type.metadata.get("kernelCode"), module))
