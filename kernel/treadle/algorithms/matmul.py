"""Products of whole arrays: BLAS, through NumPy, on the CPU, and a tile kernel on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from treadle.algorithms.kernels.gemm import LARGE, SMALL, axpy_kernel, gemm_kernel
from treadle.base import recording
from treadle.frontend.tiles.products import sum_type
from treadle.memory.api import clone, empty
from treadle.memory.array import array
from treadle.memory.held_arrays import steady_view
from treadle.memory.overlap import may_overlap
from treadle.runtime.launch import launch
from treadle.types.scalars import bfloat16, is_scalar_type


def _check(rank: int, a: array, b: array, *results: array) -> None:
    for each in (a, b, *results):
        if not isinstance(each, array) or not is_scalar_type(each.dtype) or each.dtype._kind_ == "b":
            raise TypeError(f"a matrix product takes arrays of numbers, not {getattr(each, 'dtype', type(each))}")
        if each.dtype is not a.dtype:
            raise TypeError(
                f"a matrix product takes arrays of one type, not {a.dtype.__name__} and {each.dtype.__name__}"
            )
        if each.device is not a.device:
            raise ValueError(f"a matrix product takes arrays on one device, not on {a.device} and {each.device}")
        if each.ndim != rank:
            raise ValueError(f"this matrix product takes arrays of {rank} dimensions, not of shape {each.shape}")
    wanted = (*a.shape[:-1], b.shape[-1])
    if b.shape[:-1] != (*a.shape[:-2], a.shape[-1]):
        raise ValueError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied")
    for each in results:
        if each.shape != wanted:
            raise ValueError(f"the product of shapes {a.shape} and {b.shape} has shape {wanted}, not {each.shape}")


def _on_cpu(a: array, b: array, c: array, d: array, alpha: Any, beta: Any) -> None:
    kind, out = sum_type(d.dtype)._numpy_, d._host
    direct = kind == out.dtype and not (beta and may_overlap(c, d))
    with np.errstate(all="ignore"):
        sums = np.matmul(
            a._host.astype(kind, copy=False), b._host.astype(kind, copy=False), out=out if direct else None
        )
        if alpha != 1:
            sums *= kind.type(alpha)
        if beta:
            sums += c._host if beta == 1 else kind.type(beta) * c._host
        if not direct:
            out[...] = sums


def _as_batch(values: array) -> array:
    return values if values.ndim == 3 else values._view(0, (1, *values.shape), (0, *values.strides))


def _multiply(a: array, b: array, c: array, d: array, alpha: Any, beta: Any) -> None:
    if d._read_only:
        raise ValueError("the result of a matrix product cannot go to a read-only array")
    if d.dtype._kind_ != "f":
        if alpha != int(alpha) or beta != int(beta):
            raise ValueError("a product of integers takes whole numbers for alpha and beta")
        alpha, beta = int(alpha), int(beta)
    if d.device.is_cpu and d.dtype is not bfloat16:  # NumPy has no such type.
        a, b, c, d = map(steady_view, (a, b, c, d))
        recording.on_host(partial(_on_cpu, a, b, c, d, alpha, beta), d)
        return
    a, b, c = (
        clone(x, requires_grad=False) if may_overlap(x, d) and (at < 2 or x is not d) else x
        for at, x in enumerate((a, b, c))
    )
    arrays = list(map(_as_batch, (a, b, c, d)))
    batches, *sizes = arrays[-1].shape
    side, threads = LARGE if min(sizes) >= LARGE[0] else SMALL
    dim = (batches, *(-(-size // side) for size in sizes), threads)
    launch(gemm_kernel(d.dtype, side), dim, [*arrays, alpha, beta], device=d.device, block_dim=threads)


def _swapped(values: array) -> array:
    return values.transpose((*range(values.ndim - 2), values.ndim - 1, values.ndim - 2))


def _add_scaled(target: array, source: array, factor: Any) -> None:
    if target.device.is_cpu and target.dtype is not bfloat16 and recording.state.capture is None:
        with np.errstate(all="ignore"):
            target._host[...] += sum_type(target.dtype)._numpy_.type(factor) * source._host
    else:
        arguments = [_as_batch(target), _as_batch(source), factor]
        launch(axpy_kernel(target.dtype), arguments[0].shape, arguments, device=target.device)


def _add_adjoints(a: array, b: array, adjoints: Sequence[array | None], adj_d: array, alpha: Any, beta: Any) -> None:
    adj_a, adj_b, adj_c = adjoints
    if adj_a is not None:
        _multiply(adj_d, _swapped(b), adj_a, adj_a, alpha, 1)
    if adj_b is not None:
        _multiply(_swapped(a), adj_d, adj_b, adj_b, alpha, 1)
    if adj_c is not None and beta:
        _add_scaled(adj_c, adj_d, beta)


def _forwards(rank: int, a: array, b: array, c: array, d: array, alpha: Any, beta: Any) -> None:
    _check(rank, a, b, c, d)

    def backward(kept: Sequence[array]) -> None:
        if d.grad is not None and d.dtype._kind_ == "f":
            taken = clone(d.grad, requires_grad=False)
            if not d.retain_grad or (beta and may_overlap(c, d)):
                d.grad.zero_()
            _add_adjoints(kept[0], kept[1], [a.grad, b.grad, c.grad], taken, alpha, beta)

    perform = partial(_multiply, a, b, c, d, alpha, beta)
    if recording.state.tape is None:
        perform()
    else:
        recording.state.tape.record_operation("matmul", perform, backward, [a, b, c] if beta else [a, b], d)


def _backwards(
    rank: int, values: Sequence[array], adjoints: Sequence[Any], adj_d: array, alpha: Any, beta: Any
) -> None:
    a, b, c = values
    _check(rank, a, b, c, adj_d)
    for value, adjoint in zip(values, adjoints, strict=True):
        if adjoint is not None and (adjoint.shape, adjoint.dtype, adjoint.device) != (value.shape, a.dtype, a.device):
            raise ValueError("each adjoint must have the shape, type and device of its array")
    with recording.paused():
        _add_adjoints(a, b, adjoints, adj_d, alpha, beta)


def matmul(
    a: array, b: array, c: array, d: array, alpha: float = 1.0, beta: float = 0.0, allow_tf32x3_arith: bool = False
) -> None:
    """`d = alpha * a @ b + beta * c`, for arrays of two dimensions with any strides. `c` may be `d`.

    `allow_tf32x3_arith` is accepted for Warp's sake, and changes nothing.
    """
    _forwards(2, a, b, c, d, alpha, beta)


def batched_matmul(
    a: array, b: array, c: array, d: array, alpha: float = 1.0, beta: float = 0.0, allow_tf32x3_arith: bool = False
) -> None:
    """`matmul` for each index on the first of three axes."""
    _forwards(3, a, b, c, d, alpha, beta)


def adj_matmul(
    a: array,
    b: array,
    c: array,
    adj_a: array | None,
    adj_b: array | None,
    adj_c: array | None,
    adj_d: array,
    alpha: float = 1.0,
    beta: float = 0.0,
    allow_tf32x3_arith: bool = False,
) -> None:
    """Add to `adj_a`, `adj_b` and `adj_c` the gradients that `matmul` passes back from `adj_d`."""
    _backwards(2, [a, b, c], [adj_a, adj_b, adj_c], adj_d, alpha, beta)


def adj_batched_matmul(
    a: array,
    b: array,
    c: array,
    adj_a: array | None,
    adj_b: array | None,
    adj_c: array | None,
    adj_d: array,
    alpha: float = 1.0,
    beta: float = 0.0,
    allow_tf32x3_arith: bool = False,
) -> None:
    """`adj_matmul` for `batched_matmul`."""
    _backwards(3, [a, b, c], [adj_a, adj_b, adj_c], adj_d, alpha, beta)


def product_of(a: array, b: array) -> array:
    """`a @ b`, for two matrices or two batches of them."""
    rank = 3 if a.ndim == 3 else 2
    _check(rank, a, b)
    result = empty((*a.shape[:-1], b.shape[-1]), a.dtype, a.device, a.requires_grad or b.requires_grad)
    _forwards(rank, a, b, result, result, 1, 0)
    return result
