"""Kernels that take some members of a struct as arrays of one element, since only arrays have gradients."""

from __future__ import annotations

import ast
import copy
from collections import ChainMap
from dataclasses import replace
from typing import Any

from treadle.ir.source import Site
from treadle.runtime.kernel import Kernel
from treadle.types.patterns import ArrayType
from treadle.types.structs import make_struct

_BOXED, _STRUCT = "_boxed_members_", "_unboxed_struct_"


def with_members_in_arrays(kernel: Kernel, struct: Any, names: tuple[str, ...]) -> tuple[Kernel, Any]:
    """For a kernel whose first argument is a `struct`: the same kernel over another struct, and that struct."""
    if not names:
        return kernel, struct
    # Kept on the kernel: a variant refers to it through its names, so a weak dictionary would keep both for ever.
    made: dict[Any, tuple[Kernel, Any]] = vars(kernel).setdefault("_boxed", {})
    if (struct, names) not in made:
        members = {name: ArrayType(kind, 1) if name in names else kind for name, kind in struct._members_.items()}
        boxed, definition = make_struct(struct.__name__, members, read_only=struct._read_only_), kernel._definition
        (first, *others), site = definition.parameters, definition.site
        values = ", ".join(f"{_BOXED}.{name}{'[0]' * (name in names)}" for name in members)
        (unboxing,) = ast.parse(f"{first.name} = {_STRUCT}({values})").body
        for node in ast.walk(unboxing):
            ast.copy_location(node, site.node)
        function = copy.copy(site.node)
        function.body = [unboxing, *function.body]
        variant = replace(
            definition,
            parameters=[replace(first, name=_BOXED, annotation=boxed), *others],
            names=ChainMap({_STRUCT: struct}, definition.names),  # type: ignore[arg-type]
            find_site=lambda: Site(site.file, function),
        )
        made[struct, names] = Kernel(variant, kernel.key, repeatable=kernel._repeatable), boxed
    return made[struct, names]
