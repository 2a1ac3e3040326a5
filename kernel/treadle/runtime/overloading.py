"""Fixing the types of a generic kernel."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from treadle.frontend.definitions import define
from treadle.runtime.kernel import Kernel
from treadle.types.annotations import canonical
from treadle.types.patterns import is_generic, matches, type_name


def overload(kernel: Any, arg_types: Sequence[Any] | Mapping[str, Any] | None = None) -> Kernel:
    """A generic kernel with its types fixed: by a list of all of them, or by parameter name.

    A launch finds the types by itself, so this is needed only to convert arguments, such as a tuple to a vector.
    As a decorator of a stub named like the kernel, it checks the stub's types and leaves the generic kernel in place.
    """
    if inspect.isfunction(kernel):
        stub, caller = define(kernel), inspect.stack(0)[1].frame
        generic = caller.f_locals.get(stub.name, caller.f_globals.get(stub.name))
        if not isinstance(generic, Kernel):
            raise TypeError(f"there is no kernel named {stub.name} to overload")
        overload(generic, [each.annotation for each in stub.parameters])
        return generic
    if not isinstance(kernel, Kernel):
        raise TypeError(f"only a kernel can be overloaded, not {type(kernel).__name__}")
    parameters = kernel._definition.parameters
    names = [each.name for each in parameters]
    if not isinstance(arg_types, Mapping):
        if not isinstance(arg_types, list | tuple) or len(arg_types) != len(names):
            raise TypeError(f"{kernel._definition.signature} needs a list of {len(names)} types")
        arg_types = dict(zip(names, arg_types, strict=True))
    if unknown := arg_types.keys() - names:
        raise TypeError(f"{kernel.key} has no parameter {min(unknown)}")
    fixed = [replace(each, annotation=canonical(arg_types.get(each.name, each.annotation))) for each in parameters]
    for old, new in zip(parameters, fixed, strict=True):
        if is_generic(new.annotation) or not matches(old.annotation, new.annotation):
            wanted = f"one definite type that fits {type_name(old.annotation)}"
            raise TypeError(f"{kernel.key}, parameter {old.name}: expected {wanted}, not {type_name(new.annotation)}")
    made = Kernel(replace(kernel._definition, parameters=fixed), kernel.key, repeatable=kernel._repeatable)
    made.options, made.module, made._options = kernel.options, kernel.module, kernel._options
    return made
