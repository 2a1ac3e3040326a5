"""The sparse matrix, and all that makes or changes one."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from treadle.base.errors import ArrayError, DeviceError
from treadle.memory.api import array, clone, copy, empty, full, zeros
from treadle.memory.devices import Device, get_device
from treadle.memory.elements import element_type
from treadle.memory.host_memory import HostArray
from treadle.memory.number_types import scalars_of
from treadle.memory.overlap import may_overlap
from treadle.runtime.launch import launch
from treadle.sparse import kernels
from treadle.types.composites import shaped
from treadle.types.scalars import FLOAT_TYPES, int32
from treadle.types.structs import type_of


class _Term(NamedTuple):
    """Blocks to add to a matrix. With `right`, each is the product of a pair of blocks instead."""

    rows: HostArray
    columns: HostArray
    blocks: array
    factor: float = 1.0
    right: array | None = None
    pairs: HostArray | None = None


class BsrMatrix:
    """`nrow` by `ncol` blocks. Row `r` has those from `offsets[r]` up to `offsets[r + 1]` of `columns` and `values`."""

    offsets: array
    columns: array

    __array_ufunc__ = None  # So that NumPy's numbers leave `number * matrix` to this class.

    def __init__(self, nrow: int, ncol: int, block_type: Any, device: Device | str | None = None) -> None:
        dtype = element_type(block_type)
        if getattr(dtype, "_scalar_", None) not in FLOAT_TYPES or len(dtype._shape_) == 1:
            raise ArrayError(f"a sparse matrix's blocks are floats or matrices of floats, not {dtype.__name__}")
        self.values = empty(0, dtype, get_device(device))
        self._set(nrow, ncol, [])

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def scalar_type(self) -> Any:
        return self.dtype._scalar_

    @property
    def device(self) -> Device:
        return self.values.device

    @property
    def requires_grad(self) -> bool:
        return self.values.requires_grad

    @property
    def block_shape(self) -> tuple[int, int]:
        return self.dtype._shape_ or (1, 1)

    @property
    def block_size(self) -> int:
        return math.prod(self.block_shape)

    @property
    def shape(self) -> tuple[int, int]:
        """In numbers, not blocks."""
        return self.nrow * self.block_shape[0], self.ncol * self.block_shape[1]

    @property
    def scalar_values(self) -> array:
        """A view of `values`, by block, row and column."""
        return scalars_of(self.values).reshape(len(self.values), *self.block_shape)

    def nnz_sync(self) -> int:
        """The number of blocks, read again from `offsets`."""
        self.nnz = int(self.offsets[self.nrow : self.nrow + 1].numpy()[0])
        return self.nnz

    def uncompress_rows(self) -> array:
        """The row of each block."""
        return array(self._term().rows, int32, device=self.device)

    def transpose(self) -> BsrMatrix:
        return bsr_transposed(self)

    def _term(self, factor: float = 1.0) -> _Term:
        rows = np.repeat(np.arange(self.nrow), np.diff(self.offsets.numpy()[: self.nrow + 1]))
        return _Term(rows, self.columns.numpy()[: len(rows)], self.scalar_values[: len(rows)], factor)

    def _set(self, nrow: int, ncol: int, terms: Sequence[_Term]) -> Self:
        """Become the sum of the terms, which may be this matrix's own. Blocks outside the matrix are left out."""
        nrow, ncol, device = operator.index(nrow), operator.index(ncol), self.device
        if not (0 <= nrow < 2**31 - 1 and 0 <= ncol < 2**31):
            raise ArrayError(f"a sparse matrix cannot have {nrow} by {ncol} blocks")
        if device._backend.is_capturing:
            raise DeviceError("a sparse matrix's pattern cannot be made or changed in a capture")
        for term in terms:
            if term.right is None and term.blocks.shape[1:] != self.block_shape:
                raise ArrayError(f"a matrix with blocks of {self.block_shape} cannot take {term.blocks.shape[1:]}")
        none = np.zeros(0, np.int64)
        rows, columns = (np.concatenate([none, *(term[axis] for term in terms)]) for axis in (0, 1))
        inside, slots = (rows >= 0) & (rows < nrow) & (columns >= 0) & (columns < ncol), np.full(len(rows), -1)
        places, slots[inside] = np.unique((rows * ncol + columns)[inside], return_inverse=True)
        wanted = any(each is not None and each.requires_grad for term in terms for each in (term.blocks, term.right))
        values = zeros(len(places), self.dtype, device, wanted or self.requires_grad)
        out, start = scalars_of(values).reshape(len(places), *self.block_shape), 0
        for term in terms:
            own = array(slots[start : start + len(term.rows)], int32, device=device)
            start, dim = start + len(own), (*self.block_shape, len(own))
            if term.right is None:
                launch(kernels.add_blocks, dim, [own, term.blocks, term.factor, out], device=device)
            else:
                factors = [array(term.pairs, int32, device=device), term.blocks, term.right]
                launch(kernels.add_products, dim, [own, *factors, term.factor, out], device=device)
        self.nrow, self.ncol, self.nnz, self.values = nrow, ncol, len(places), values
        self.offsets = array(np.searchsorted(places // max(ncol, 1), np.arange(nrow + 1)), int32, device=device)
        self.columns = array(places % max(ncol, 1), int32, device=device)
        return self

    def __repr__(self) -> str:
        return f"BsrMatrix(shape={self.shape}, block_shape={self.block_shape}, nnz={self.nnz})"

    def __add__(self, other: BsrMatrix) -> BsrMatrix:
        return bsr_axpy(other, bsr_copy(self))

    def __iadd__(self, other: BsrMatrix) -> BsrMatrix:
        return bsr_axpy(other, self)

    def __sub__(self, other: BsrMatrix) -> BsrMatrix:
        return bsr_axpy(other, bsr_copy(self), -1.0)

    def __isub__(self, other: BsrMatrix) -> BsrMatrix:
        return bsr_axpy(other, self, -1.0)

    def __mul__(self, factor: float) -> BsrMatrix:
        return bsr_scale(bsr_copy(self), factor)

    __rmul__ = __mul__

    def __imul__(self, factor: float) -> BsrMatrix:
        return bsr_scale(self, factor)

    def __truediv__(self, divisor: float) -> BsrMatrix:
        return self * (1.0 / divisor)

    def __itruediv__(self, divisor: float) -> BsrMatrix:
        return bsr_scale(self, 1.0 / divisor)

    def __neg__(self) -> BsrMatrix:
        return self * -1.0

    def __matmul__(self, other: Any) -> Any:
        return bsr_mm(self, other) if isinstance(other, BsrMatrix) else bsr_mv(self, other)

    def __rmatmul__(self, other: array) -> array:
        return bsr_mv(self, other, transpose=True)


def _block_type(shape: tuple[int, ...], scalar: Any) -> Any:
    return scalar if math.prod(shape) == 1 else shaped(shape, scalar)


def _blocks_of(values: array) -> array:
    if not isinstance(values, array) or (values.ndim, len(values.dtype._shape_)) not in ((1, 0), (1, 2), (3, 0)):
        raise ArrayError(f"blocks are a line of numbers or of matrices, or a 3-D array of numbers, not {values!r}")
    return scalars_of(values).reshape(len(values), *(values.shape[1:] or values.dtype._shape_ or (1, 1)))


def bsr_zeros(
    rows_of_blocks: int, cols_of_blocks: int, block_type: Any, device: Device | str | None = None
) -> BsrMatrix:
    """A matrix with no blocks."""
    return BsrMatrix(rows_of_blocks, cols_of_blocks, block_type, device)


def bsr_set_zero(bsr: BsrMatrix, rows_of_blocks: int | None = None, cols_of_blocks: int | None = None) -> None:
    """Remove every block, and take a new size if one is given."""
    nrow = bsr.nrow if rows_of_blocks is None else rows_of_blocks
    bsr._set(nrow, bsr.ncol if cols_of_blocks is None else cols_of_blocks, [])


def bsr_set_from_triplets(
    dest: BsrMatrix,
    rows: array,
    columns: array,
    values: array | None = None,
    count: array | None = None,
    prune_numerical_zeros: bool = True,
) -> None:
    """Fill a matrix with the first `count[0]` blocks, adding those at one place. With no `values` they are zero."""
    blocks = zeros((len(rows), *dest.block_shape), dest.scalar_type, dest.device) if values is None else values
    blocks = _blocks_of(blocks)
    if rows.dtype is not int32 or columns.dtype is not int32 or not rows.shape == columns.shape == (len(blocks),):
        raise ArrayError(f"{len(blocks)} blocks need as many int32 rows and columns, not {rows!r} and {columns!r}")
    is_kept = np.arange(len(rows)) < (len(rows) if count is None else count.numpy()[0])
    if prune_numerical_zeros and values is not None:
        is_kept &= blocks.numpy().any(axis=(1, 2))
    dest._set(dest.nrow, dest.ncol, [_Term(np.where(is_kept, rows.numpy(), -1), columns.numpy(), blocks)])


def bsr_from_triplets(
    rows_of_blocks: int,
    cols_of_blocks: int,
    rows: array,
    columns: array,
    values: array,
    prune_numerical_zeros: bool = True,
) -> BsrMatrix:
    """A new matrix, filled as by `bsr_set_from_triplets`."""
    shape = _blocks_of(values).shape[1:]
    dtype = values.dtype if values.ndim == 1 else _block_type(shape, values.dtype)
    made = BsrMatrix(rows_of_blocks, cols_of_blocks, dtype, values.device)
    bsr_set_from_triplets(made, rows, columns, values, None, prune_numerical_zeros)
    return made


def bsr_assign(dest: BsrMatrix, src: BsrMatrix, structure_only: bool = False) -> None:
    """Give `dest` the numbers of `src`, in its own type and shape of block; or only the pattern, with zeros."""
    (height, width), term = dest.block_shape, src._term()
    if src.shape[0] % height or src.shape[1] % width:
        raise ArrayError(f"a matrix of shape {src.shape} cannot be cut into blocks of {dest.block_shape}")
    term = term if dest.block_shape == src.block_shape else _recut(term, height, width)
    dest._set(src.shape[0] // height, src.shape[1] // width, [term])
    if structure_only:
        dest.values.zero_()


def _recut(term: _Term, height: int, width: int) -> _Term:
    """Each number as a block of the new shape that is otherwise zero."""
    _, old_height, old_width = term.blocks.shape
    at, i, j = np.indices(term.blocks.shape).reshape(3, -1)
    rows, columns = term.rows[at] * old_height + i, term.columns[at].astype(np.int64) * old_width + j
    keys, slots = np.unique(np.stack([rows // height, columns // width]), axis=1, return_inverse=True)
    device, shape = term.blocks.device, (keys.shape[1], height, width)
    places = array(np.ravel_multi_index((slots.ravel(), rows % height, columns % width), shape), int32, device=device)
    blocks = zeros(shape, term.blocks.dtype, device, term.blocks.requires_grad)
    numbers, out = (each.reshape(each.size, 1, 1) for each in (term.blocks, blocks))
    launch(kernels.add_blocks, (1, 1, len(places)), [places, numbers, 1.0, out], device=device)
    return _Term(keys[0], keys[1], blocks)


def bsr_copy(
    A: BsrMatrix, scalar_type: Any = None, block_shape: tuple[int, int] | None = None, structure_only: bool = False
) -> BsrMatrix:
    """A new matrix, filled as by `bsr_assign`."""
    scalar = A.scalar_type if scalar_type is None else element_type(scalar_type)
    is_alike = scalar_type is None and block_shape is None
    made = BsrMatrix(0, 0, A.dtype if is_alike else _block_type(tuple(block_shape or A.block_shape), scalar), A.device)
    bsr_assign(made, A, structure_only)
    return made


def bsr_set_transpose(dest: BsrMatrix, src: BsrMatrix) -> None:
    """Make `dest` the transpose of `src`."""
    term = src._term()
    dest._set(src.ncol, src.nrow, [_Term(term.columns, term.rows, term.blocks.transpose((0, 2, 1)))])


def bsr_transposed(A: BsrMatrix) -> BsrMatrix:
    """The transpose, as a new matrix."""
    made = BsrMatrix(0, 0, _block_type(A.block_shape[::-1], A.scalar_type), A.device)
    bsr_set_transpose(made, A)
    return made


def bsr_get_diag(A: BsrMatrix, out: array | None = None) -> array:
    """The blocks on the diagonal."""
    count = min(A.nrow, A.ncol)
    made = empty(count, A.dtype, A.device, A.requires_grad)
    arguments = [A.offsets, A.columns, A.scalar_values, _blocks_of(made)]
    launch(kernels.take_diagonal, (*A.block_shape, count), arguments, device=A.device)
    if out is None:
        return made
    copy(out, made)
    return out


def bsr_set_diag(A: BsrMatrix, diag: Any, rows_of_blocks: int | None = None, cols_of_blocks: int | None = None) -> None:
    """Make `A` diagonal, from an array of blocks, one block for all, or None for zeros. One size serves for both."""
    sizes = [each for each in (rows_of_blocks, cols_of_blocks) if each is not None]
    sizes = sizes or ([len(diag)] if isinstance(diag, array) else [A.nrow, A.ncol])
    places = np.arange(min(sizes))
    if not isinstance(diag, array):
        diag = full(len(places), 0 if diag is None else diag, A.dtype, A.device)
    if len(diag) < len(places):
        raise ArrayError(f"a diagonal of {len(places)} blocks cannot be filled from {len(diag)}")
    A._set(sizes[0], sizes[-1], [_Term(places, places, _blocks_of(diag))])


def bsr_diag(
    diag: Any = None,
    rows_of_blocks: int | None = None,
    cols_of_blocks: int | None = None,
    block_type: Any = None,
    device: Device | str | None = None,
) -> BsrMatrix:
    """A new matrix, filled as by `bsr_set_diag`."""
    if isinstance(diag, array):
        block_type, device = diag.dtype, diag.device
    elif (rows_of_blocks is None and cols_of_blocks is None) or (diag is None and block_type is None):
        raise ArrayError("without an array, a diagonal matrix needs a size, and a block or a block_type")
    made = BsrMatrix(0, 0, type_of(diag) if block_type is None else block_type, device)
    bsr_set_diag(made, diag, rows_of_blocks, cols_of_blocks)
    return made


def bsr_set_identity(A: BsrMatrix, rows_of_blocks: int | None = None) -> None:
    """Make `A` the identity."""
    bsr_set_diag(A, np.eye(*A.block_shape) if A.dtype._shape_ else 1.0, rows_of_blocks)


def bsr_identity(rows_of_blocks: int, block_type: Any, device: Device | str | None = None) -> BsrMatrix:
    """A new identity matrix."""
    made = BsrMatrix(0, 0, block_type, device)
    bsr_set_identity(made, rows_of_blocks)
    return made


def bsr_scale(x: BsrMatrix, alpha: float) -> BsrMatrix:
    """Multiply `x` by a number, in place."""
    if not isinstance(alpha, Real) and not hasattr(alpha, "__float__"):
        raise TypeError(f"a sparse matrix is scaled by a number, not {alpha!r}; a product of matrices is @")
    numbers = scalars_of(x.values)
    launch(kernels.scale, numbers.size, [numbers, float(alpha)], device=x.device)
    return x


def bsr_axpy(x: BsrMatrix, y: BsrMatrix | None = None, alpha: float = 1.0, beta: float = 1.0) -> BsrMatrix:
    """`y = alpha * x + beta * y`, where no `y` means a new matrix."""
    y = y or BsrMatrix(x.nrow, x.ncol, x.dtype, x.device)
    if beta and (x.shape, x.block_shape) != (y.shape, y.block_shape):
        raise ArrayError(f"{x!r} and {y!r} cannot be added")
    return y._set(x.nrow, x.ncol, [each._term(factor) for each, factor in ((x, alpha), (y, beta)) if factor])


def bsr_mm(x: BsrMatrix, y: BsrMatrix, z: BsrMatrix | None = None, alpha: float = 1.0, beta: float = 0.0) -> BsrMatrix:
    """`z = alpha * x @ y + beta * z`, where no `z` means a new matrix."""
    if (x.ncol, x.block_shape[1], x.scalar_type) != (y.nrow, y.block_shape[0], y.scalar_type):
        raise ArrayError(f"{x!r} of {x.scalar_type.__name__} cannot multiply {y!r} of {y.scalar_type.__name__}")
    block = x.block_shape[0], y.block_shape[1]
    z = z or BsrMatrix(x.nrow, y.ncol, _block_type(block, x.scalar_type), x.device)
    if (z.block_shape, z.scalar_type) != (block, x.scalar_type) or (beta and (z.nrow, z.ncol) != (x.nrow, y.ncol)):
        raise ArrayError(f"the product of {x!r} and {y!r} cannot go to {z!r}")
    left, right, offsets = x._term(), y._term(), y.offsets.numpy()
    counts = np.diff(offsets)[left.columns]
    lefts = np.repeat(np.arange(len(counts)), counts)
    rights = np.arange(len(lefts)) + (offsets[left.columns] - (np.cumsum(counts) - counts))[lefts]
    product = _Term(
        left.rows[lefts], right.columns[rights], left.blocks, alpha, right.blocks, np.stack([lefts, rights])
    )
    return z._set(x.nrow, y.ncol, [product, z._term(beta)] if beta else [product])


def bsr_mv(
    A: BsrMatrix, x: array, y: array | None = None, alpha: float = 1.0, beta: float = 0.0, transpose: bool = False
) -> array:
    """`y = alpha * A @ x + beta * y`, where no `y` means a new array. Their elements may be numbers or vectors."""
    into, source = (A.nrow, A.block_shape[0]), (A.ncol, A.block_shape[1])
    if transpose:
        into, source = source, into
    if y is None:
        wanted = A.requires_grad or getattr(x, "requires_grad", False)
        y, beta = empty(into[0], _block_type(into[1:], A.scalar_type), A.device, wanted), 0.0
    for each, count in ((x, math.prod(source)), (y, math.prod(into))):
        scalar = getattr(each.dtype, "_scalar_", None) if isinstance(each, array) else None
        if scalar is not A.scalar_type or each.size * each.dtype._length_ != count:
            raise ArrayError(f"{A!r} needs an array of {count} {A.scalar_type.__name__} numbers, not {each!r}")
    packed = y.contiguous()
    out, given = scalars_of(packed).reshape(into), scalars_of(clone(x) if may_overlap(x, y) else x.contiguous())
    arguments = [A.offsets, A.columns, A.scalar_values, given.reshape(source), alpha]
    if transpose:
        if beta:
            launch(kernels.scale, out.size, [out.flatten(), beta], device=A.device)
        else:
            out.zero_()
        launch(kernels.add_transposed_product, (into[1], A.nrow), [*arguments, out], device=A.device)
    else:
        launch(kernels.multiply, (into[1], A.nrow), [*arguments, beta, out], device=A.device)
    if packed is not y:
        copy(y, packed)
    return y
