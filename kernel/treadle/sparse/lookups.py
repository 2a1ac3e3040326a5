"""Functions with which a user's kernel finds its way in a sparse matrix."""

from treadle.builtins.library import lower_bound
from treadle.frontend.definitions import func
from treadle.memory.array import array


@func
def bsr_row_index(offsets: array[int], row_count: int, block_index: int) -> int:
    """The row that holds a block, or -1."""
    if not 0 <= block_index < offsets[row_count]:
        return -1
    return lower_bound(offsets, 0, row_count + 1, block_index + 1) - 1


@func
def bsr_block_index(row: int, col: int, bsr_offsets: array[int], bsr_columns: array[int]) -> int:
    """The index of the block at a row and a column, or -1."""
    if row < 0 or bsr_offsets[row] == bsr_offsets[row + 1]:
        return -1
    at = lower_bound(bsr_columns, bsr_offsets[row], bsr_offsets[row + 1], col)
    return at if bsr_columns[at] == col else -1
