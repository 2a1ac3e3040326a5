"""Adam and stochastic gradient descent. Their counts of steps live on the device, so a captured step is right too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from treadle.base.recording import paused
from treadle.memory.api import array, copy, zeros
from treadle.memory.number_types import result_type, scalars_of
from treadle.optim import kernels
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import launch
from treadle.types.scalars import FLOAT_TYPES, float32, int32


class _State(NamedTuple):
    steps: array
    moments: list[array]


def _form(values: array) -> tuple[Any, ...]:
    return values.shape, values.dtype, values.device


class _Optimizer:
    _moment_count: int

    def __init__(self, params: Sequence[array] | None) -> None:
        self._states: dict[tuple[Any, ...], _State] = {}
        self.set_params(params)

    def set_params(self, params: Sequence[array] | None) -> None:
        """Choose the arrays to change. One with the place, shape and type of an earlier one carries on its state."""
        for each in params or ():
            if not isinstance(each, array) or getattr(each.dtype, "_scalar_", None) not in FLOAT_TYPES:
                raise TypeError(f"an optimizer changes arrays of floats, or of their vectors or matrices, not {each!r}")
        self.params = params
        forms: list[tuple[Any, ...]] = [(at, *_form(each)) for at, each in enumerate(params or ())]
        self._states = {form: self._states.get(form) or self._new_state(*form[1:]) for form in forms}

    def _new_state(self, shape: tuple[int, ...], dtype: Any, device: Any) -> _State:
        moments = [zeros(shape, result_type(dtype, float32), device) for _ in range(self._moment_count)]
        return _State(zeros(1, int32, device), moments)

    def reset_internal_state(self) -> None:
        """Forget the steps so far."""
        for steps, moments in self._states.values():
            for each in (steps, *moments):
                each.zero_()

    @property
    def t(self) -> int:
        """How many steps have been taken."""
        return max((int(state.steps.numpy()[0]) for state in self._states.values()), default=0)

    def _moments(self, which: int) -> list[array]:
        return [state.moments[which] for state in self._states.values()]

    @paused()
    def _step(self, kernel: Kernel, grad: Sequence[array], *settings: Any) -> None:
        if self.params is None:
            raise RuntimeError("an optimizer needs parameters before it can step; call set_params")
        if len(grad) != len(self.params):
            raise ValueError(f"there are {len(grad)} gradients for {len(self.params)} parameters")
        for values, slopes in zip(self.params, grad, strict=True):
            if not isinstance(slopes, array) or _form(slopes) != _form(values):
                raise ValueError(f"the gradient of {values!r} needs its shape, dtype and device, but is {slopes!r}")
        self.set_params(self.params)  # An array may have been resized, or the list changed.
        for values, slopes, (steps, moments) in zip(self.params, grad, self._states.values(), strict=True):
            numbers = scalars_of(values)
            launch(kernels.count_step, 1, [steps], device=values.device)
            arguments = [numbers, scalars_of(slopes), steps, *map(scalars_of, moments), *settings]
            launch(kernel, numbers.size, arguments, device=values.device)
            if numbers is not values and not values.is_contiguous:
                copy(values, numbers.reshape(*values.shape, *values.dtype._shape_).view(values.dtype))


class Adam(_Optimizer):
    """Kingma and Ba's method: each number moves by about `lr` a step, against the mean of its recent gradients."""

    _moment_count = 2

    def __init__(
        self,
        params: Sequence[array] | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
    ) -> None:
        self.lr, (self.beta1, self.beta2), self.eps = lr, betas, eps
        if not (0 <= self.beta1 < 1 and 0 <= self.beta2 < 1):
            raise ValueError(f"Adam's betas must be at least 0 and less than 1, not {betas}")
        super().__init__(params)

    @property
    def m(self) -> list[array]:
        """The running means of the gradients."""
        return self._moments(0)

    @property
    def v(self) -> list[array]:
        """The running means of their squares."""
        return self._moments(1)

    def step(self, grad: Sequence[array]) -> None:
        """Change the parameters in place, given a gradient for each."""
        self._step(kernels.adam_step, grad, self.lr, self.beta1, self.beta2, self.eps)


class SGD(_Optimizer):
    """Steps of `lr` times the gradient, with momentum if it is asked for."""

    _moment_count = 1

    def __init__(
        self,
        params: Sequence[array] | None = None,
        lr: float = 0.001,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.lr, self.momentum, self.dampening = lr, momentum, dampening
        self.weight_decay, self.nesterov = weight_decay, nesterov
        super().__init__(params)

    @property
    def b(self) -> list[array]:
        """The momentum of each parameter."""
        return self._moments(0)

    def step(self, grad: Sequence[array]) -> None:
        """Change the parameters in place, given a gradient for each."""
        settings = self.lr, self.momentum, self.dampening, self.weight_decay, bool(self.nesterov)
        self._step(kernels.sgd_step, grad, *settings)
