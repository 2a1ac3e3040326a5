"""Which GPUs there are, and why any cannot be used. Looking starts no context and takes no memory."""

from __future__ import annotations

from treadle.base.errors import AllocationError, DeviceError
from treadle.memory.devices import Card, Survey
from treadle.runtime.cuda.driver import Driver, start

OLDEST_ARCHITECTURE = 70


def attribute(driver: Driver, ordinal: int, name: str) -> int:
    which = getattr(driver.bindings.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(driver.cuDeviceGetAttribute(which, driver.cuDeviceGet(ordinal)))


def _describe(driver: Driver, ordinal: int) -> Card:
    handle = driver.cuDeviceGet(ordinal)
    name = driver.cuDeviceGetName(256, handle).split(b"\0")[0].decode(errors="replace")
    major, minor = (attribute(driver, ordinal, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    if 10 * major + minor < OLDEST_ARCHITECTURE:
        raise DeviceError(f"{name} is too old: its compute capability is {major}.{minor}, and Treadle needs 7.0")
    if not attribute(driver, ordinal, "UNIFIED_ADDRESSING"):
        raise DeviceError(f"{name} does not share one address space with the host")
    sizes = (attribute(driver, ordinal, each) for each in ("MULTIPROCESSOR_COUNT", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"))
    return Card(driver, ordinal, name, 10 * major + minor, driver.cuDeviceTotalMem(handle), *sizes)


def survey() -> Survey:
    found = Survey()
    try:
        driver = start()
        count = driver.cuDeviceGetCount()
    except (DeviceError, AllocationError) as error:
        return Survey(missing={"cuda": str(error)})
    if not count:
        found.missing["cuda"] = "the NVIDIA driver finds no GPU"
    for ordinal in range(count):
        try:
            found.cards.append(_describe(driver, ordinal))
        except DeviceError as error:
            found.missing[f"cuda:{ordinal}"] = str(error)
    return found
