"""What a program that hosts other people's kernel text needs: an engine, an editor."""

from __future__ import annotations

import inspect

from treadle.algorithms.tape.tape import OneLaunchTape
from treadle.base.cancellation import Cancellation
from treadle.base.files import locked, remove_drafts, replace_file, replacing
from treadle.frontend.definitions import BUILTINS
from treadle.frontend.lowering import compile_count
from treadle.runtime.cpu.ordered_lines import ordered_lines
from treadle.runtime.gathers import Gather, find_gathers
from treadle.runtime.kernel import KernelFacts, compile_kernel
from treadle.runtime.loading import load_source
from treadle.runtime.members_as_arrays import with_members_in_arrays
from treadle.spatial.moved_volume import moved_volume
from treadle.transforms.thread_order.sharing import SharedWrite
from treadle.types.structs import make_struct

__all__ = [
    "Cancellation",
    "Gather",
    "KernelFacts",
    "OneLaunchTape",
    "SharedWrite",
    "builtin_signatures",
    "compile_count",
    "compile_kernel",
    "find_gathers",
    "load_source",
    "locked",
    "make_struct",
    "moved_volume",
    "ordered_lines",
    "remove_drafts",
    "replace_file",
    "replacing",
    "with_members_in_arrays",
]


def builtin_signatures() -> dict[str, tuple[list[str], str]]:
    """Each builtin's signatures and help, by name."""
    return {
        name: ([each.signature for each in function.overloads], inspect.cleandoc(function.__doc__ or ""))
        for name, function in sorted(BUILTINS.items())
        if not name.startswith("_")
    }
