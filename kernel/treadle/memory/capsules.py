"""The fields of a DLPack capsule that NumPy, which makes and reads ours, knows nothing of."""

from __future__ import annotations

import ctypes
from typing import Any

from treadle.base.errors import ArrayError

UNSIGNED_CODE, BFLOAT_CODE = 1, 4
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}
_DEVICE_TO_CODE = 12

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule_device(capsule: Any) -> Any:
    """The device's type and number, inside a capsule's tensor."""
    name = _capsule_name(capsule)
    if name not in _DEVICE_OFFSETS:
        raise ArrayError("this is not a DLPack capsule, or it has been used already")
    return (ctypes.c_int32 * 2).from_address(_capsule_pointer(capsule, name) + _DEVICE_OFFSETS[name])


def is_versioned(capsule: Any) -> bool:
    """Only such a capsule can say that its memory may be written."""
    return bool(_capsule_name(capsule) == b"dltensor_versioned")


def capsule_code(capsule: Any) -> ctypes.c_uint8:
    """The kind of its numbers, likewise."""
    return ctypes.c_uint8.from_address(ctypes.addressof(capsule_device(capsule)) + _DEVICE_TO_CODE)
