"""The places where arrays live and kernels run."""

from __future__ import annotations

from treadle.errors import DeviceError


class Device:
    """A processor with its memory. Get one from `get_device`; it compares equal to its alias."""

    def __init__(self, alias: str) -> None:
        self.alias = alias
        self.is_cpu = alias == "cpu"
        self.is_cuda = alias.startswith("cuda")

    def __str__(self) -> str:
        return self.alias

    def __repr__(self) -> str:
        return repr(self.alias)

    def __eq__(self, other: object) -> bool:
        return self is other or self.alias == other

    def __hash__(self) -> int:
        return hash(self.alias)


CPU = Device("cpu")


def get_devices() -> list[Device]:
    """Every device that can run kernels, the CPU first."""
    return [CPU]


def get_device(name: Device | str | None = None) -> Device:
    """The device of this name, or the default one."""
    if name is None or name is CPU or name == "cpu":
        return CPU
    raise DeviceError(f"there is no device {name!r}; the devices here are: {', '.join(map(str, get_devices()))}")


def synchronize() -> None:
    """Wait for all launches to end. A launch on the CPU has ended by the time that it returns."""
