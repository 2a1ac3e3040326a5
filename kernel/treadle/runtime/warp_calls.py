"""Calls that ordinary Warp programs make around their kernels."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from treadle.memory import devices


def init() -> None:
    """Nothing needs starting, so this does nothing."""


def load_module(module: Any = None, device: Any = None, recursive: bool = False, **options: Any) -> None:
    """Check the device, and no more: each kernel is compiled on its first launch."""
    devices.get_device(device)


def force_load(device: Any = None, modules: Sequence[Any] | None = None, **options: Any) -> None:
    """Check the device, and no more: each kernel is compiled on its first launch."""
    for each in device if isinstance(device, list | tuple) else [device]:
        devices.get_device(each)


def clear_kernel_cache() -> None:
    """The cache is keyed by the code itself and never goes stale, so this does nothing."""


def is_cubql_available() -> bool:
    """Always false: trees have one builder of their own."""
    return False


class ScopedTimer:
    """Times a `with` block into `elapsed`, in milliseconds. It prints that, and appends it to `dict[name]`.

    With `synchronize`, the time includes work queued on devices. With `detailed`, Python's profile is printed too.
    Warp's other options are accepted and ignored.
    """

    enabled: ClassVar[bool] = True
    _depth: ClassVar[int] = 0

    def __init__(
        self,
        name: str,
        active: bool = True,
        print: bool = True,
        detailed: bool = False,
        dict: dict[str, list[float]] | None = None,
        use_nvtx: bool = False,
        color: Any = None,
        synchronize: bool = False,
        **options: Any,
    ) -> None:
        import cProfile  # It would slow the start of every program.

        self.name, self.active, self.elapsed = name, active and self.enabled, 0.0
        self._prints, self._synchronizes = print, synchronize
        self._profile = cProfile.Profile() if detailed else None
        self._history = [] if dict is None else dict.setdefault(name, [])

    def _now(self) -> float:
        if self._synchronizes:
            devices.synchronize()
        return 1000.0 * time.perf_counter()

    def __enter__(self) -> Self:
        if self.active:
            self._start = self._now()
            ScopedTimer._depth += self._prints
            if self._profile:
                self._profile.enable()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.active:
            ScopedTimer._depth -= self._prints
            self.elapsed = self._now() - self._start
            if self._profile:
                self._profile.print_stats(sort="tottime")
            self._history.append(self.elapsed)
            if self._prints:
                print(f"{'    ' * ScopedTimer._depth}{self.name} took {self.elapsed:.2f} ms")
