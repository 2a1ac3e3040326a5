"""Matrices of any kind, as things that multiply a vector."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from treadle.memory.api import array, empty, empty_like
from treadle.memory.devices import Device, get_device
from treadle.memory.elements import element_type
from treadle.memory.number_types import scalars_of
from treadle.optim import kernels
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import launch
from treadle.sparse import BsrMatrix, bsr_get_diag, bsr_mv

Matvec = Callable[[array, array, array, float, float], object]


class LinearOperator:
    """A matrix known only by `matvec(x, y, z, alpha, beta)`, which must set `z` to `alpha * A @ x + beta * y`."""

    def __init__(self, shape: tuple[int, int], dtype: Any, device: Device | str | None, matvec: Matvec) -> None:
        self.shape, self.dtype, self.device, self.matvec = shape, element_type(dtype), get_device(device), matvec
        self.scalar_type = self.dtype._scalar_


def combine(out: array, alpha: float, x: array, beta: float, y: array) -> None:
    """`out = alpha * x + beta * y`, for an `out` with no gaps."""
    numbers = scalars_of(out)
    launch(kernels.combine, numbers.size, [alpha, scalars_of(x), beta, scalars_of(y), numbers], device=out.device)


def _from_product(shape: tuple[int, int], dtype: Any, device: Device, product: Callable[..., object]) -> LinearOperator:
    def matvec(x: array, y: array, z: array, alpha: float, beta: float) -> None:
        if x.size * x.dtype._length_ != shape[1] or any(a.size * a.dtype._length_ != shape[0] for a in (y, z)):
            raise ValueError(f"a matrix of shape {shape} cannot multiply {x!r} into {z!r}")
        is_direct = alpha == 1 and beta == 0 and z.is_contiguous and z._owner is not x._owner
        out = z if is_direct else empty_like(z)
        product(x, out)
        if not is_direct:
            combine(out, alpha, out, beta, y)
            z.assign(out)

    return LinearOperator(shape, dtype, device, matvec)


def _multiply(kernel: Kernel, matrix: array, x: array, out: array) -> None:
    launch(kernel, len(matrix), [matrix, scalars_of(x), scalars_of(out)], device=matrix.device)


def aslinearoperator(A: Any) -> LinearOperator:
    """The operator of a sparse matrix, a 2-D array of numbers, or a 1-D array that holds a diagonal."""
    if isinstance(A, LinearOperator):
        return A
    if isinstance(A, BsrMatrix):
        return _from_product(A.shape, A.dtype, A.device, partial(bsr_mv, A))
    rank = len(getattr(A.dtype, "_shape_", (0, 0))) if isinstance(A, array) else None
    if rank == 0 and A.ndim == 2:
        return _from_product(A.shape, A.dtype, A.device, partial(_multiply, kernels.dense_product, A))
    if rank in (0, 1) and A.ndim == 1:
        size = A.size * A.dtype._length_
        return _from_product(
            (size, size), A.dtype, A.device, lambda x, out: _multiply(kernels.diagonal_product, scalars_of(A), x, out)
        )
    raise ValueError(f"a linear operator is a sparse matrix, a 2-D array of numbers or a diagonal, not {A!r}")


def preconditioner(A: Any, ptype: str = "diag") -> LinearOperator | None:
    """The inverse of the diagonal (`diag`) or of its size (`diag_abs`), with 1 for any zero; or None (`id`)."""
    if ptype == "id":
        return None
    if ptype not in ("diag", "diag_abs"):
        raise ValueError(f"a preconditioner is 'diag', 'diag_abs' or 'id', not {ptype!r}")
    if isinstance(A, BsrMatrix) and A.block_shape[0] == A.block_shape[1]:
        blocks = scalars_of(bsr_get_diag(A)).reshape(min(A.nrow, A.ncol), A.block_size)
        diagonal = scalars_of(blocks[:, :: A.block_shape[0] + 1])
    elif isinstance(A, array) and A.ndim == 2 and not A.dtype._shape_:
        diagonal = A._view(0, (min(A.shape),), (sum(A.strides),))
    else:
        raise ValueError(f"a preconditioner needs a sparse matrix of square blocks or a 2-D array, not {A!r}")
    inverse = empty(diagonal.size, diagonal.dtype, A.device)
    launch(kernels.invert_diagonal, inverse.size, [diagonal, ptype == "diag_abs", inverse], device=A.device)
    return aslinearoperator(inverse)
