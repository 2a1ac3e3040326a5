"""A module's machine code, with all that it needs to be linked in this process or a later one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from treadle.base import compile_threads, disk_cache
from treadle.codegen import toolchain
from treadle.codegen.subroutines import SUBROUTINE, Module, callee_symbol
from treadle.runtime.faults import FaultSite

_subroutines: dict[tuple[Any, ...], tuple[Build, Any]] = {}
"""Each that has been linked, with its library. They are the builtins', so there are few."""
_built: dict[tuple[Module, toolchain.Processor, bool], Build] = {}


class Build:
    """When it is pickled, it names its object files by their keys in the cache."""

    def __init__(self, key: str, code: bytes, callees: Sequence[Build], fault_sites: Sequence[FaultSite]) -> None:
        self._key, self._code, self._callees, self.fault_sites = key, code, callees, fault_sites
        self._identity: tuple[Any, ...] = (key, *(each._identity for each in callees))

    def __reduce__(self) -> tuple[Any, ...]:
        return _recalled, (self._key, self._callees, self.fault_sites)

    def link(self, symbol: str, imports: Mapping[str, int]) -> Any:
        """A library that maps `symbol` to its address."""
        callees = {callee_symbol(at): each._address() for at, each in enumerate(self._callees)}
        return toolchain.load(self._code, [symbol], {**imports, **callees})

    def _address(self) -> int:
        if self._identity not in _subroutines:
            _subroutines.setdefault(self._identity, (self, self.link(SUBROUTINE, {})))
        return int(_subroutines[self._identity][1][SUBROUTINE])


def _recalled(key: str, callees: Sequence[Build], fault_sites: Sequence[FaultSite]) -> Build:
    if (code := disk_cache.fetch(key)) is None:
        raise KeyError(key)
    return Build(key, code, callees, fault_sites)


def _begin(module: Module, processor: toolchain.Processor, tuned: bool, is_callee: bool) -> Callable[[], Build]:
    if known := _built.get((module, processor, tuned)):
        return lambda: known
    key, code = toolchain.begin_machine_code(module.text, processor, tuned=tuned)
    callees = [_begin(each, processor, tuned, is_callee=True) for each in module.callees]

    def finish() -> Build:
        sites = [] if is_callee else list(map(FaultSite.of, module.fault_sites))
        made = Build(key, compile_threads.result_of(code), [each() for each in callees], sites)
        return _built.setdefault((module, processor, tuned), made) if is_callee else made

    return finish


def build(module: Module, processor: toolchain.Processor, *, tuned: bool) -> Build:
    """The module and those that it calls are compiled at the same time."""
    return _begin(module, processor, tuned, is_callee=False)()
