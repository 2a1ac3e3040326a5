"""The names for gradients that `treadle` exports."""

from treadle.algorithms.tape.tape import Tape
from treadle.transforms.gradients.tracing import adjoint, func_grad, func_replay

__all__ = ["Tape", "adjoint", "func_grad", "func_replay"]
