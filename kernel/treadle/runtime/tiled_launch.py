"""Launching a kernel whose threads cooperate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from treadle.base.errors import LaunchError
from treadle.frontend.tiles.blocks import DEFAULT_BLOCK_DIM, check_block_dim
from treadle.memory.devices import Device, get_device
from treadle.memory.shapes import as_shape
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import Launch, launch


def launch_tiled(
    kernel: Kernel, dim: int | Sequence[int], *arguments: Any, block_dim: int | None = None, **options: Any
) -> Launch | None:
    """Run a block of `block_dim` threads for each index in `dim`. Otherwise it is `launch`.

    `tid()` gives the block's indices, and then, if one more is asked for, the thread's number in the block.
    """
    try:
        shape = as_shape(dim) or (1,)
    except (TypeError, ValueError):
        raise LaunchError(f"a launch's size is a whole number from 0, or a tuple of them, not {dim!r}") from None
    block_dim = DEFAULT_BLOCK_DIM if block_dim is None else check_block_dim(block_dim)
    return launch(kernel, (*shape, block_dim), *arguments, block_dim=block_dim, **options)


def scratch_limit(device: Device | str | None = None) -> int:
    """The most bytes that one block's tiles and scratch arrays may take at a time."""
    return get_device(device)._backend.scratch_limit
