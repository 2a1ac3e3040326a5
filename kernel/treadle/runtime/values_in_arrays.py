"""Kernels that take some of their single values as arrays of one element, since only arrays have gradients."""

from __future__ import annotations

import ast
import copy
from collections import ChainMap
from dataclasses import replace
from typing import Any

from treadle.frontend.definitions import REQUIRED
from treadle.ir.source import Site
from treadle.runtime.kernel import Kernel
from treadle.types.patterns import ArrayType
from treadle.types.structs import make_struct

Variant = tuple[Kernel, tuple[Any, ...]]


def with_values_in_arrays(kernel: Kernel, types: tuple[Any, ...], names: tuple[str, ...]) -> Variant:
    """The kernel with other types, and those types. A name is a parameter's, or "parameter.member"."""
    if not names:
        return kernel, types
    # Kept on the kernel: a variant refers to it through its names, so a weak dictionary would keep both for ever.
    made: dict[Any, Variant] = vars(kernel).setdefault("_variants", {})
    if (types, names) not in made:
        made[types, names] = _variant(kernel, types, names)
    return made[types, names]


def _variant(kernel: Kernel, types: tuple[Any, ...], names: tuple[str, ...]) -> Variant:
    definition, structs, lines, parameters = kernel._definition, {}, list[ast.stmt](), []
    for parameter, kind in zip(definition.parameters, types, strict=True):
        name, given = parameter.name, f"_given_{parameter.name}"
        if name in names:
            lines.append(_assignment(name, _first(_named(given))))
            name, kind = given, ArrayType(kind, 1)
        elif chosen := {each.partition(".")[2] for each in names if each.startswith(f"{name}.")}:
            members = {each: ArrayType(old, 1) if each in chosen else old for each, old in kind._members_.items()}
            parts = {each: ast.Attribute(_named(given), each, ast.Load()) for each in members}
            values = [_first(part) if each in chosen else part for each, part in parts.items()]
            lines.append(_assignment(name, ast.Call(_named(f"_type_of_{name}"), values, [])))
            structs[f"_type_of_{name}"] = kind
            name, kind = given, make_struct(kind.__name__, members, read_only=kind._read_only_)
        parameters.append(replace(parameter, name=name, annotation=kind, default=REQUIRED))
    site, unpacking = definition.site, ast.Module(lines, [])
    for node in ast.walk(unpacking):
        ast.copy_location(node, site.node)
    function = copy.copy(site.node)
    function.body = [*unpacking.body, *function.body]
    variant = replace(
        definition,
        parameters=parameters,
        names=ChainMap(structs, definition.names),  # type: ignore[arg-type]
        find_site=lambda: Site(site.file, function),
    )
    return Kernel(variant, kernel.key, repeatable=kernel._repeatable), tuple(each.annotation for each in parameters)


def _named(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _first(array: ast.expr) -> ast.expr:
    return ast.Subscript(array, ast.Constant(0), ast.Load())


def _assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)
