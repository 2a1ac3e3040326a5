"""Kernels from a graph's text, standing in for those that an installed node's Python launches.

The Python knows only its own kernels and structs. A copy's are matched to them by name, and so are their parameters and
members, so a copy that was stored before a pass, a parameter or a member was added to the node still fits.
"""

from __future__ import annotations

import ast
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any
from weakref import WeakValueDictionary

import treadle as wp
from treadle import hosting
from treadle.hosting import (
    LaunchPlan,
    Site,
    SourceFile,
    argument_types,
    definition_of,
    facts_of,
    filled_struct,
    is_generic,
    members_of,
    type_name,
)
from treadle_ogn.base.errors import GraphError, suggest
from treadle_ogn.definitions.kernel_listing import listed_kernels, listing, sources_of
from treadle_ogn.definitions.launch_settings import is_setting
from treadle_ogn.definitions.node_types import COPY_PORT
from treadle_ogn.launching.kernel_inputs import KernelInputs, refuse_volume_stores
from treadle_ogn.model.records import Node
from treadle_ogn.model.stored_copies import origin_of, own_changes

KEPT_COPIES = 32
_INPUTS = "inputs"


class Replacement:
    """One kernel of a copy, and how it takes the arguments of the original."""

    def __init__(self, original: wp.Kernel, kernel: wp.Kernel) -> None:
        self.kernel, self._original = kernel, original
        self._site = definition_of(kernel).site
        offered = {each.name: (at, each.annotation) for at, each in enumerate(definition_of(original).parameters)}
        self._takes: list[tuple[int | None, Any]] = []
        """For each parameter: which argument it is, or None for the node's inputs; and its type if that is a struct."""
        for parameter in definition_of(kernel).parameters:
            name, kind = parameter.name, parameter.annotation
            if name in offered:
                _check_type(kind, offered[name][1], name, self._place(name))
                self._takes.append((offered[name][0], kind if wp.types.type_is_struct(kind) else None))
            elif name == _INPUTS and kind is Any:
                self._takes.append((None, None))
            else:
                hint = f"it passes {', '.join(offered)}; for a value of your own, take inputs: Inputs and add a port"
                raise wp.CompileError(f"the node passes no {name} to {kernel.key}", self._place(name).span, hint)
        self._is_checked = False

    def arguments(self, given: Sequence[Any], inputs: Callable[[], Any]) -> list[Any]:
        parameters = definition_of(self._original).parameters
        given = [*given, *(each.default for each in parameters[len(given) :])]
        taken = [inputs() if at is None else _as(kind, given[at]) if kind else given[at] for at, kind in self._takes]
        if not self._is_checked:
            self._check_writes(argument_types(self._original, given), argument_types(self.kernel, taken))
        return taken

    def compile(self, inputs_type: Any, device: wp.Device) -> None:
        """Compile it, unless its types are known only from the data."""
        theirs = LaunchPlan.declared_types(self._original)
        if not any(map(is_generic, theirs)):
            ours = [inputs_type if at is None else kind or theirs[at] for at, kind in self._takes]
            hosting.compile_kernel(self.kernel, ours, device)
            self._check_writes(theirs, tuple(ours))

    def _check_writes(self, theirs: tuple[Any, ...], ours: tuple[Any, ...]) -> None:
        """What the original only reads may be another node's result, or a table that is kept between frames."""
        original = facts_of(self._original, theirs)
        allowed = original.written
        if not original.writes_indirectly:
            refuse_volume_stores(self.kernel, ours)
        for name in sorted(facts_of(self.kernel, ours).written - allowed):
            message = f"{self.kernel.key} may only read {name}"
            hint = f"it may write to {', '.join(sorted(allowed))}" if allowed else None
            raise wp.CompileError(message, self._place(name.partition(".")[0]).span, hint)
        self._is_checked = True

    def _place(self, parameter: str) -> Site:
        found = (each for each in ast.walk(self._site.node.args) if getattr(each, "arg", None) == parameter)
        return Site(self._site.file, next(found, self._site.node))


_in_use: WeakValueDictionary[object, Replacement] = WeakValueDictionary()


def _replacement(original: wp.Kernel, kernel: wp.Kernel) -> Replacement:
    """That of an earlier text if it has the same lines, so that an edit compiles only the kernels that it reaches."""
    file = definition_of(kernel).site.file
    key = original, sources_of(original.key, file.lines, file.tree)
    return _in_use.get(key) or _in_use.setdefault(key, Replacement(original, kernel))


class CopiedKernels:
    """What a copy's text defines. It is only ever parsed, even in a graph that is trusted."""

    def __init__(self, module: ModuleType, text: str) -> None:
        self._module, self._text = module, text.removeprefix("\ufeff")
        try:
            names = hosting.load_source(text, filename=COPY_PORT, names={"Inputs": Any})
        except wp.TrustError as error:
            message = error.message.replace("which runs only in trusted code", "which a copy never runs")
            hint = "use constants, and definitions marked @wp.kernel, @wp.func or @wp.struct"
            raise wp.CompileError(message, error.span, hint) from None
        originals = {kernel.key: kernel for kernel in listed_kernels(module)}
        self.replacements: dict[wp.Kernel, Replacement] = {}
        for name, value in names.items():
            if name in originals and isinstance(value, wp.Kernel):
                self.replacements[originals[name]] = _replacement(originals[name], value)
            elif name in originals:
                raise wp.CompileError(f"{name} must be a kernel", self._span(name), "write @wp.kernel above it")
            elif isinstance(value, wp.Kernel):
                message = f"the node launches no kernel named {name}"
                raise wp.CompileError(message, self._span(name), suggest(name, originals))

    @cached_property
    def is_changed(self) -> bool:
        """Whether it differs from the original by more than layout and comments."""
        return ast.dump(ast.parse(self._text)) != ast.dump(ast.parse(listing(self._module)))

    def _span(self, name: str) -> Any:
        file = SourceFile(COPY_PORT, io.StringIO(self._text, newline=None).readlines())
        for node in reversed(file.tree.body):
            if isinstance(node, ast.FunctionDef) and node.name == name:
                span = Site(file, node).span
                column = span.text.find(name, len("def")) + 1
                return replace(span, column=column, end_line=span.line, end_column=column + len(name))
        return None


_read_copy = lru_cache(KEPT_COPIES)(CopiedKernels)


def copied_kernels(node: Node, module: ModuleType) -> CopiedKernels | None:
    """None if the node runs its module's own kernels."""
    if COPY_PORT in node.wires:
        raise GraphError("a copy's code cannot come from a wire", key=f"wires.{COPY_PORT}")
    text = node.values.get(COPY_PORT)
    try:
        return _read_copy(module, text) if text else None
    except wp.CompileError as error:
        if not _is_outdated(module, origin_of(node), error):
            raise
    message = f"this copy was made from kernels that {node.type} no longer has"
    hint = f"Revert, edit a new copy, and repeat your changes, which were:\n{own_changes(node)}"
    raise GraphError(message, hint=hint, key=f"inputs.{COPY_PORT}")


def _is_outdated(module: ModuleType, origin: str, error: wp.CompileError) -> bool:
    """Whether the line that does not fit is the library's own, from a text that no longer fits the node."""
    if not error.span or error.span.text.strip() not in map(str.strip, origin.splitlines()):
        return False
    try:
        _read_copy(module, origin)
    except wp.CompileError:
        return True
    return False


class CopyRun:
    """A copy, during one run of its node."""

    def __init__(self, kernels: CopiedKernels, node: Node, inputs: Any, device: wp.Device) -> None:
        self._replacements, self._node, self._values, self._device = kernels.replacements, node, vars(inputs), device

    def substitute(self, kernel: wp.Kernel, arguments: Sequence[Any]) -> tuple[wp.Kernel, Sequence[Any]]:
        """What to launch in place of one of the module's kernels."""
        if replacement := self._replacements.get(kernel):
            return replacement.kernel, replacement.arguments(arguments, lambda: self._inputs)
        return kernel, arguments

    def compile(self) -> None:
        for replacement in self._replacements.values():
            replacement.compile(self._ports.struct, self._device)

    @cached_property
    def _ports(self) -> KernelInputs:
        """Those of the node's inputs that a kernel can take."""
        ports = [port for port in self._node.inputs.values() if port.type.dtype or port.type._has_id]
        return KernelInputs({port.name: port for port in ports if not is_setting(port)})

    @cached_property
    def _inputs(self) -> Any:
        return self._ports.filled(self._values, self._device)


def _check_type(ours: Any, theirs: Any, name: str, site: Site) -> None:
    if wp.types.type_is_struct(ours) and wp.types.type_is_struct(theirs):
        for member, kind in members_of(ours).items():
            place = _member_site(site, ours, member)
            if member not in members_of(theirs):
                hint = f"it sets {', '.join(members_of(theirs))}"
                raise wp.CompileError(f"the node sets no {member} in {name}", place.span, hint)
            _check_type(kind, members_of(theirs)[member], f"{name}.{member}", place)
    elif ours is not Any and ours != theirs:
        message = f"the node passes {name} as {type_name(theirs)}, not as {type_name(ours)}"
        raise wp.CompileError(message, site.span, "keep that type here, and convert the value where you use it")


def _member_site(near: Site, struct: Any, member: str) -> Site:
    for node in reversed(near.file.tree.body):
        if isinstance(node, ast.ClassDef) and node.name == struct.__name__:
            for line in node.body:
                if isinstance(line, ast.AnnAssign) and ast.unparse(line.target) == member:
                    return Site(near.file, line)
    return near


def _as(kind: Any, value: Any) -> Any:
    """A struct of the original's as one of the copy's."""
    members, given = members_of(kind).items(), vars(value)
    return filled_struct(
        kind, {name: _as(each, given[name]) if wp.types.type_is_struct(each) else given[name] for name, each in members}
    )
