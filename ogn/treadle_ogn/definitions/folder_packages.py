"""A folder of node types as a Python package, so that its modules can import each other.

The package's name is made from the folder's path and the state of its files. So two folders may share a name, and an
edited folder is a new package, while graphs that are open keep the old one.
"""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import io
import linecache
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from treadle_ogn.base.text_files import read_text

_PREFIX = "_treadle_folder_"
_DOT = "\N{ONE DOT LEADER}"  # In place of one in a file's name, which Python would take for a step down.
_roots: dict[str, Path] = {}


def package_for(root: Path) -> str:
    """The name under which a folder, as it is now, can be imported."""
    stamps = []
    for file in sorted(root.rglob("*")):
        if file.suffix.lower() in (".py", ".ogn"):
            with suppress(OSError):
                stamps.append((file, (status := file.stat()).st_mtime_ns, status.st_ctime_ns, status.st_size))
    name = _PREFIX + hashlib.sha256(ascii((root, stamps)).encode()).hexdigest()[:16]
    _roots[name] = root
    if _Importer not in sys.meta_path:
        sys.meta_path.insert(0, _Importer)
    return name


def module_name(package: str, parts: Sequence[str]) -> str:
    """The module at a path from a package's folder, given without its suffix."""
    return ".".join([package, *(part.replace(".", _DOT) for part in parts)])


class _Importer:
    """Unlike Python's own it reads UTF-16, and keeps no bytecode, which an edit within a second would not outdate."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if package not in _roots:
            return None
        place = _roots[package].joinpath(*(part.replace(_DOT, ".") for part in parts))
        file = _source_at(place) if parts else place / "__init__.py"
        if not (file.is_file() or place.is_dir()):
            return None
        spec = ModuleSpec(name, cls, origin=str(file), is_package=place.is_dir())  # type: ignore[arg-type]
        spec.has_location = file.is_file()
        if place.is_dir():
            spec.submodule_search_locations = [str(place)]
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        if file := getattr(module, "__file__", None):
            text = _source_text(Path(file))
            linecache.cache[file] = (len(text), None, io.StringIO(text).readlines(), file)  # For the compiler.
            exec(compile(text, file, "exec", dont_inherit=True), vars(module))


def helper_files(file: Path, module: str | None) -> list[Path]:
    """The other files of its own package that a node's module runs, found by reading their imports."""
    if module is None or module.startswith("treadle_nodes."):  # Those are part of Treadle itself.
        return []
    package, depth = module.partition(".")[0], module.count(".")
    root, found = file.parents[depth - 1], [file]
    for each in found:  # The list grows as it is read.
        parents = [folder / "__init__.py" for folder in each.parents if folder.is_relative_to(root)]
        for helper in (*parents, *_imported(each, package, root)):
            if helper not in found and helper.is_relative_to(root) and helper.is_file():
                found.append(helper)
    return sorted(found[1:])


def _imported(file: Path, package: str, root: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(_source_text(file))
    except Exception:  # Running it says what is wrong.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom | ast.Import):
            origin = (getattr(node, "module", None) or "").split(".")
            for alias in node.names:
                parts, level = [*filter(None, origin), *alias.name.split(".")], getattr(node, "level", 0)
                if 0 < level <= len(file.parents) or parts[0] == package:
                    start, parts = (file.parents[level - 1], parts) if level else (root, parts[1:])
                    yield from (_source_at(start.joinpath(*parts[:end])) for end in range(1, len(parts) + 1))


def _source_at(place: Path) -> Path:
    file = place.with_name(f"{place.name}.py")
    return file if file.is_file() else place / "__init__.py"


def _source_text(file: Path) -> str:
    data = file.read_bytes()
    return read_text(file) if b"\0" in data[:8] else importlib.util.decode_source(data)
