"""LLVM itself: optimising, generating machine code or PTX, and loading machine code into this process."""

from __future__ import annotations

import ctypes
import itertools
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from treadle.base import disk_cache, stacks
from treadle.base.errors import CompileError
from treadle.base.forking import hold_while_forking

PTX_ARCHITECTURES = (70, 72, 75, 80, 86, 87, 89, 90, 100, 120)
MOST_TUNED_LINES = 25_000
"""LLVM cannot be interrupted, and its time grows faster than a function does; a longer one is compiled plainly."""
LIBRARIES_FOR_A_LINKER = 32
"""A linker keeps 9 KB for each library that it has unloaded. It is freed, and they with it, when its last one goes."""
COMPILER_STACK_BYTES = 2**19
"""LLVM recurses over the code, so a thread with less room than this leaves the work to another."""

# Windows' C library, which Python's own streams use, has printf only as an inline function in its headers.
_WINDOWS_PRINTF = """
declare ptr @__acrt_iob_func(i32)
declare i32 @__stdio_common_vfprintf(i64, ptr, ptr, ptr, ptr)
define i32 @printf(ptr %format, ...) nounwind {
  %values = alloca ptr
  call void @llvm.va_start.p0(ptr %values)
  %first = load ptr, ptr %values
  %stdout = call ptr @__acrt_iob_func(i32 1)
  %count = call i32 @__stdio_common_vfprintf(i64 0, ptr %stdout, ptr %format, ptr null, ptr %first)
  ret i32 %count
}
"""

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


class Linking(NamedTuple):
    """How an operating system's code is generated and loaded. The two must agree."""

    triple: str
    relocation: str = "pic"
    code_model: str = "small"
    uses_jit_link: bool = True


def linking_for(triple: str) -> Linking:
    """LLVM's older linker maps code and constants apart, and aborts if they land out of each other's reach.

    JITLink keeps them together, but llvmlite has none on Windows. There every address takes 64 bits, and the code is
    packed as ELF, since the loader of Windows' own format aborts at a negative offset.
    """
    return Linking(f"{triple}-elf", "static", "large", False) if "windows" in triple else Linking(triple)


@cache
def host_linking() -> Linking:
    return linking_for(llvm.get_process_triple())


@cache
def _machine(linking: Linking, cpu: str = "", features: str = "", effort: int = 2) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(linking.triple)
    return target.create_target_machine(cpu, features, effort, linking.relocation, linking.code_model)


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


def _generate(text: str, target: tuple[Linking, str, str, int], as_text: bool) -> Any:
    def generate() -> Any:
        machine = _machine(*target)
        return (machine.emit_assembly if as_text else machine.emit_object)(_optimised(text, machine))

    with _lock:
        if stacks.has_room(COMPILER_STACK_BYTES):
            return generate()
        return stacks.call_on_new_thread(COMPILER_STACK_BYTES, generate)


def machine_code(text: str, processor: Processor) -> bytes:
    """An object file for an LLVM module, from the cache on disk if it is there."""
    target = host_linking(), processor.name, processor.features, 2 if text.count("\n") <= MOST_TUNED_LINES else 0
    key = disk_cache.key_of(text, str(target), str(llvm.llvm_version_info))
    code = disk_cache.fetch(key)
    if code is None:
        code = bytes(_generate(text, target, as_text=False))
        disk_cache.store(key, code)
    return code


def ptx_code(text: str, arch: int) -> str:
    if arch not in PTX_ARCHITECTURES:
        raise ValueError(f"there is no architecture {arch}; choose from {', '.join(map(str, PTX_ARCHITECTURES))}")
    return str(_generate(text, (Linking("nvptx64-nvidia-cuda"), f"sm_{arch}", "", 2), as_text=True))


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    return llvm.create_lljit_compiler(_machine(host_linking()), use_jit_link=host_linking().uses_jit_link)


def addresses_in(library: ctypes.CDLL, *names: str) -> dict[str, int]:
    return {name: ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0 for name in names}


@cache
def _windows_functions() -> tuple[dict[str, int], Any]:
    """With the library that must outlive them. A search of the process would find those of an older C library."""
    c_library = ctypes.CDLL("ucrtbase")
    needs = addresses_in(c_library, "__acrt_iob_func", "__stdio_common_vfprintf")
    printer = _link(machine_code(_WINDOWS_PRINTF, host_processor()), ["printf"], needs)
    found = addresses_in(c_library, "fflush", "malloc", "free", "puts", "putchar")  # A plain printf becomes a put.
    found |= addresses_in(ctypes.CDLL("ntdll"), "__chkstk")
    return found | {"printf": printer["printf"]}, printer


def load(code: bytes, exports: Sequence[str], imports: Mapping[str, int] | None = None) -> Any:
    """Link an object file. The result maps each export to its address, and unloads the code when it is dropped."""
    with _lock:  # Two threads must not each make a printf, since only one would be kept.
        of_system = _windows_functions()[0] if sys.platform == "win32" else {}
    return _link(code, exports, {**of_system, **(imports or {})})


def _link(code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> Any:
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with _lock:
        number = next(_library_numbers)
        try:
            return builder.link(_linker(number // LIBRARIES_FOR_A_LINKER), f"library{number}")
        except RuntimeError as error:
            raise CompileError(f"this processor cannot run the generated code: {error}") from None
