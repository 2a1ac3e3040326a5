"""LLVM itself: optimising, generating machine code or PTX, and loading machine code into this process."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from treadle.backend import disk_cache
from treadle.errors import CompileError
from treadle.forking import hold_while_forking

PTX_ARCHITECTURES = (70, 72, 75, 80, 86, 87, 89, 90, 100, 120)
MOST_TUNED_LINES = 25_000
"""LLVM cannot be interrupted, and its time grows faster than a function does; a longer one is compiled plainly."""
LIBRARIES_FOR_A_LINKER = 32
"""A linker keeps 9 KB for each library that it has unloaded. It is freed, and they with it, when its last one goes."""

_lock = threading.RLock()
_library_numbers = itertools.count()
# llvmlite's own lock is also taken outside ours, when a collection unloads a library.
hold_while_forking(llvm.ffi.lib._lock.__enter__, llvm.ffi.lib._lock.__exit__)
hold_while_forking(_lock.acquire, _lock.release)


class Processor(NamedTuple):
    """A kind of CPU, as LLVM names it, and how many threads share each of its vectors."""

    name: str
    features: str
    lanes: int

    @property
    def has_masked_memory(self) -> bool:
        return "+avx512bw" in self.features


@cache
def host_processor() -> Processor:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    lanes = 16 if "+avx512bw" in features else 8 if "+avx2" in features else 4
    return Processor(llvm.get_host_cpu_name(), features, lanes)


@cache
def _machine(triple: str, cpu: str, features: str, effort: int = 2) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=effort, reloc="pic", codemodel="small")


def _optimised(text: str, machine: Any) -> Any:
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"internal error: the generated code is malformed: {error}") from None
    # Our own passes have done the rest of what -O2 would, and it takes six times as long as these.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    # A pass builder cannot be used twice, and llvmlite never frees the 1.5 KB of callbacks that it gives each one.
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)))
    llvm.NewPassManager._dispose(passes)  # Its own close() finds another base class's empty method first.
    passes.detach()
    return module


def machine_code(text: str, processor: Processor) -> bytes:
    """An object file for an LLVM module, from the cache on disk if it is there."""
    triple = llvm.get_process_triple()
    key = disk_cache.key_of(text, triple, processor.name, processor.features, str(llvm.llvm_version_info))
    code = disk_cache.fetch(key)
    if code is None:
        with _lock:
            machine = _machine(
                triple, processor.name, processor.features, 2 if text.count("\n") <= MOST_TUNED_LINES else 0
            )
            code = bytes(machine.emit_object(_optimised(text, machine)))
        disk_cache.store(key, code)
    return code


def ptx_code(text: str, arch: int) -> str:
    if arch not in PTX_ARCHITECTURES:
        raise ValueError(f"there is no architecture {arch}; choose from {', '.join(map(str, PTX_ARCHITECTURES))}")
    with _lock:
        machine = _machine("nvptx64-nvidia-cuda", f"sm_{arch}", "")
        return str(machine.emit_assembly(_optimised(text, machine)))


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The default linker maps code and constants apart, and aborts the process if they land over 2 GiB from each other.
    return llvm.create_lljit_compiler(use_jit_link=sys.platform == "linux")


def load(code: bytes, exports: Sequence[str], imports: Mapping[str, int] | None = None) -> Any:
    """Link an object file. The result maps each export to its address, and unloads the code when it is dropped."""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in (imports or {}).items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with _lock:
        number = next(_library_numbers)
        try:
            return builder.link(_linker(number // LIBRARIES_FOR_A_LINKER), f"library{number}")
        except RuntimeError as error:
            raise CompileError(f"this processor cannot run the generated code: {error}") from None
