"""Iterative solvers of `A @ x = b`."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from typing import Any

from treadle.base import recording
from treadle.memory.api import array, empty
from treadle.optim import krylov
from treadle.optim.operators import LinearOperator, aslinearoperator, preconditioner
from treadle.types.scalars import float32, float64, int32

__all__ = ["LinearOperator", "aslinearoperator", "bicgstab", "cg", "cr", "gmres", "preconditioner"]

Callback = Callable[[int, float, float], object]
DEFAULT_TOLERANCES = {float32: 1e-6, float64: 1e-12}


def cg(
    A: Any,
    b: array,
    x: array,
    tol: float | None = None,
    atol: float | None = None,
    maxiter: int = 0,
    M: Any = None,
    callback: Callback | None = None,
    check_every: int = 10,
    use_graph: bool | None = None,
    *,
    restart: int | None = None,
    use_cuda_graph: bool | None = None,
) -> tuple[Any, Any, Any]:
    """Conjugate gradients, for a symmetric positive definite `A`. `x` holds the first guess, and then the solution.

    Gives the iterations, the norm of the residual, and the norm that was asked for: `max(atol, tol * |b|)`.
    With `check_every=0` those are arrays, and the norms are squared.
    """
    return _solve(krylov.conjugate_gradients, _system(A, M, b, x), tol, atol, maxiter, callback, check_every, restart)


def cr(
    A: Any,
    b: array,
    x: array,
    tol: float | None = None,
    atol: float | None = None,
    maxiter: int = 0,
    M: Any = None,
    callback: Callback | None = None,
    check_every: int = 10,
    use_graph: bool | None = None,
    *,
    restart: int | None = None,
    use_cuda_graph: bool | None = None,
) -> tuple[Any, Any, Any]:
    """Conjugate residuals, for a symmetric `A`. It is used as `cg` is."""
    return _solve(krylov.conjugate_residuals, _system(A, M, b, x), tol, atol, maxiter, callback, check_every, restart)


def bicgstab(
    A: Any,
    b: array,
    x: array,
    tol: float | None = None,
    atol: float | None = None,
    maxiter: int = 0,
    M: Any = None,
    callback: Callback | None = None,
    check_every: int = 10,
    use_graph: bool | None = None,
    is_left_preconditioner: bool = False,
    *,
    use_cuda_graph: bool | None = None,
) -> tuple[Any, Any, Any]:
    """Stabilized biconjugate gradients, for any square `A`. It is used as `cg` is."""
    method = krylov.stabilized_biconjugate_gradients
    return _solve(method, _system(A, M, b, x), tol, atol, maxiter, callback, check_every, None)


def gmres(
    A: Any,
    b: array,
    x: array,
    tol: float | None = None,
    atol: float | None = None,
    restart: int = 31,
    maxiter: int = 0,
    M: Any = None,
    callback: Callback | None = None,
    check_every: int = 31,
    use_graph: bool | None = None,
    is_left_preconditioner: bool = False,
    *,
    use_cuda_graph: bool | None = None,
) -> tuple[Any, Any, Any]:
    """Generalized minimal residuals, for any square `A`, keeping `restart` vectors. It is used as `cg` is."""
    return _solve(krylov.minimal_residuals, _system(A, M, b, x), tol, atol, maxiter, callback, check_every, restart)


def _system(A: Any, M: Any, b: array, x: array) -> krylov.System:
    for each in (b, x):
        if not isinstance(each, array) or getattr(each.dtype, "_scalar_", None) not in DEFAULT_TOLERANCES:
            raise TypeError(f"a solver takes arrays of float32 or float64, or of their vectors, not {each!r}")
    if (b.size * b.dtype._length_, b.dtype._scalar_) != (x.size * x.dtype._length_, x.dtype._scalar_):
        raise ValueError(f"b and x must hold as many numbers, of one type, but are {b!r} and {x!r}")
    return krylov.System(aslinearoperator(A), None if M is None else aslinearoperator(M), b, x)


def _solve(
    method: Callable[..., Any],
    system: krylov.System,
    tol: float | None,
    atol: float | None,
    maxiter: int,
    callback: Callback | None,
    check_every: int,
    restart: int | None,
) -> tuple[Any, Any, Any]:
    x, scalar = system.x, system.x.dtype._scalar_
    if restart is not None and restart < 1:
        raise ValueError(f"restart is a positive number of iterations, not {restart}")
    if check_every > 0 and x.device._backend.is_capturing:
        raise RuntimeError("a solver in a capture has no numbers to give yet, so it needs check_every=0")
    if check_every <= 0 and callback is not None:
        raise ValueError("a callback is called every check_every iterations, so that cannot be 0")
    given = [each for each in (tol, atol) if each is not None] or [DEFAULT_TOLERANCES[scalar]]
    most = maxiter or x.size * x.dtype._length_

    @recording.paused()
    def iterate() -> tuple[int, float, float]:
        system.x = x.contiguous()
        goal, done, is_stuck = max(given[0] * krylov.norm(system.b), given[-1]), 0, False
        left = krylov.norm(residual := system.residual())
        if callback:
            callback(0, left, goal)
        while goal < left < math.inf and done < most and not is_stuck:
            before = done
            with closing(method(system, residual)) as norms:
                for left in islice(norms, min(restart or most, most - done)):
                    done += 1
                    if callback and (done % check_every == 0 or left <= goal or done == most):
                        callback(done, left, goal)
                    if not goal < left < math.inf:
                        break
            is_stuck = done == before
            if left > goal:
                left = krylov.norm(residual := system.residual())
        if system.x is not x:
            x.assign(system.x)
        return done, left, goal

    if check_every > 0:
        return iterate()
    results = empty(1, int32, x.device), empty(1, scalar, x.device), empty(1, scalar, x.device)

    def iterate_and_store() -> None:
        done, left, goal = iterate()
        for each, value in zip(results, (done, left * left, goal * goal), strict=True):
            each.fill_(value)

    if x.device.is_cpu:
        recording.on_host(iterate_and_store, x, *results)
    else:
        iterate_and_store()
    return results
