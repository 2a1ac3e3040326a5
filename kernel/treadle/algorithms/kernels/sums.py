"""Sums and scans. The work is cut into blocks of a fixed size, so the order of additions never varies."""

from typing import Any

from treadle.builtins.library import tid
from treadle.frontend.definitions import builtin
from treadle.memory.array import array, array2d, array3d
from treadle.memory.creation import empty
from treadle.runtime.kernel import kernel
from treadle.runtime.launch import launch

ROWS = 64
LANES = 32
SCAN_BLOCK = 272  # Not a power of two, so that neighbouring threads use different sets of the cache.
GPU_SCAN_BLOCK = 32  # Only for integers, whose sums do not depend on the order.


@builtin
def _sum_of_rows(a: array2d[Any], b: Any, sums: array3d[Any]):
    """`b` is a second factor, or None."""
    line, block, column = tid()
    width = sums.shape[2]
    start = block * ROWS * width
    left = a.shape[1] - start
    total = sums.dtype(0)
    for row in range(min(ROWS, (left - 1) // width + 1)):
        if row * width + column < left:
            at = start + row * width + column
            total += a[line, at] if b is None else a[line, at] * b[line, at]
    sums[line, block, column] = total


@kernel
def _add_rows(values: array2d[Any], sums: array3d[Any]):
    _sum_of_rows(values, None, sums)


@kernel
def _add_products(a: array2d[Any], b: array2d[Any], sums: array3d[Any]):
    _sum_of_rows(a, b, sums)


def column_sums(factors: list[array], columns: int) -> array:
    """Read each line of a 2-D array, or of the product of two, as rows of `columns` numbers, and add the rows."""
    while True:
        first = factors[0]
        lines, length = first.shape
        width = columns if length <= ROWS * columns else columns * -(-LANES // columns)
        blocks = max(-(-length // (ROWS * width)), 1)
        wanted = any(each.requires_grad for each in factors)
        sums = empty((lines, blocks, width), first.dtype, first.device, wanted)
        launch(_add_rows if len(factors) == 1 else _add_products, sums.shape, [*factors, sums], device=first.device)
        factors = [sums.reshape(lines, blocks * width)]
        if blocks * width == columns:
            return factors[0]


@kernel
def _total_blocks(values: array[Any], span: int, totals: array[Any]):
    block = tid()
    start = block * span
    total = totals.dtype(0)
    for step in range(min(span, values.shape[0] - start)):
        total += values[start + step]
    totals[block] = total


@kernel(repeatable=False)
def _scan_blocks(values: array[Any], before: array[Any], span: int, inclusive: bool, scanned: array[Any]):
    block = tid()
    start = block * span
    base = scanned.dtype(0)
    if block > 0:
        base = before[block - 1]
    total = scanned.dtype(0)
    for step in range(min(span, values.shape[0] - start)):
        following = total + values[start + step]
        scanned[start + step] = base + (following if inclusive else total)
        total = following


def scan(values: array, scanned: array, inclusive: bool) -> None:
    """Prefix sums of a 1-D array, which may be scanned in place."""
    span = GPU_SCAN_BLOCK if values.device.is_cuda and values.dtype._scalar_._kind_ != "f" else SCAN_BLOCK
    blocks, device = -(-values.size // span), values.device
    totals = empty(max(blocks - 1, 0), values.dtype, device, values.requires_grad)
    if blocks > 1:
        launch(_total_blocks, blocks - 1, [values, span, totals], device=device)
        scan(totals, totals, True)
    launch(_scan_blocks, blocks, [values, totals, span, inclusive, scanned], device=device)
