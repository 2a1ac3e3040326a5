"""The interface that every kind of device has. `runtime/cpu` and `runtime/cuda` each implement it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol, TypeAlias

from treadle.frontend.lowering import LoweredKernel
from treadle.frontend.scope import AmbientArray
from treadle.memory.host_memory import HostArray

PlainArray: TypeAlias = Any
"""An `array`, in the modules that the class is built on."""


class Variant(NamedTuple):
    """What a kernel's code may rely on, and must keep to."""

    small_arrays: bool
    repeatable: bool
    backwards: bool
    """The order to keep is that of the last thread first."""


class DeviceKernel(Protocol):
    """A kernel that is ready to run on one device."""

    rank: int
    ambient: Sequence[AmbientArray]

    def launch(self, shape: Sequence[int], repeats: int, fields: list[Any], arrays: Sequence[PlainArray]) -> None:
        """Run or queue a thread for each index in `shape`, `repeats` times over."""


class Backend(ABC):
    """All that touches a device's memory or runs code on it. Everything else works on addresses and strides."""

    @property
    @abstractmethod
    def scratch_limit(self) -> int:
        """The most bytes that one block's tiles may take."""

    @abstractmethod
    def compile(self, lowered: LoweredKernel, variant: Variant) -> DeviceKernel: ...

    @abstractmethod
    def reserve(self, size: int, *, zeroed: bool) -> tuple[int, Any]:
        """The address of `size` new bytes, and the object that frees them when it dies."""

    @abstractmethod
    def download(self, source: PlainArray) -> HostArray:
        """The elements in host memory, which on the CPU is their own."""

    @abstractmethod
    def upload(self, target: PlainArray, elements: HostArray) -> None:
        """Store host elements that have the target's shape."""

    @abstractmethod
    def fill(self, target: PlainArray, element: HostArray) -> None: ...

    @abstractmethod
    def transfer(self, target: PlainArray, source: PlainArray) -> None:
        """Copy between arrays of one shape and type, which may overlap. One is here, and the other may be anywhere."""

    @abstractmethod
    def dlpack_capsule(self, source: PlainArray, stream: Any, options: dict[str, Any]) -> Any: ...

    @abstractmethod
    def array_interface(self, source: PlainArray) -> dict[str, Any]:
        """NumPy's description of an array, or on a GPU that of `__cuda_array_interface__`."""

    # A device that queues its work has these too. On the CPU, work has ended when its call returns.

    @property
    def clock(self) -> int:
        """A count that rises with each launch and copy that is queued."""
        return 0

    @property
    def is_capturing(self) -> bool:
        """Whether this thread's work is being kept for a replay, instead of run."""
        return False

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all that is queued, and raise its first fault."""

    def abandon(self) -> None:  # noqa: B027
        """Stop what this thread has queued."""

    def queueing_on(self, stream: Any) -> AbstractContextManager[object]:
        return nullcontext()
