"""Making sure that what a worker wrote is on a disk that the command sees.

An older file of the same name proves nothing, so the worker leaves a receipt in each folder that it wrote in.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

# A network drive may take a moment to show another machine's files.
_PAUSES = (0.1, 0.4, 1.5, 3.0)


@dataclass(frozen=True)
class Delivery(Generic[T]):
    """What a task gives back: its value, and the files that it wrote."""

    value: T
    files: Iterable[Path] = ()


def leave_receipts(files: Iterable[Path]) -> list[Path]:
    """On the worker. Returns all that the command should see: the files, then their receipts."""
    written = [file for file in files if file.exists()]
    name = f".treadle-receipt-{os.urandom(6).hex()}"
    receipts = [folder / name for folder in {file.parent for file in written}]
    for receipt in receipts:
        receipt.touch()
    return written + receipts


def first_unseen(expected: list[Path]) -> Path | None:
    """In the command: a file that is not here, or a folder that is not the worker's. The receipts are removed."""
    unseen = [path for path in expected if not path.exists()]
    for pause in _PAUSES:
        if unseen:
            time.sleep(pause)
            for folder in {path.parent for path in unseen}:
                with suppress(OSError):
                    os.listdir(folder)  # It makes NFS forget that a file was absent.
            unseen = [path for path in unseen if not path.exists()]
    for receipt in filter(_is_receipt, expected):
        with suppress(OSError):
            receipt.unlink()
    return next((path.parent if _is_receipt(path) else path for path in unseen), None)


def _is_receipt(path: Path) -> bool:
    return path.name.startswith(".treadle-receipt-")
