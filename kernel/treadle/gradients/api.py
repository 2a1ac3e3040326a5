"""The names for gradients that `treadle` exports."""

from treadle.gradients.tape import Tape
from treadle.gradients.tracing import adjoint, func_grad, func_replay

__all__ = ["Tape", "adjoint", "func_grad", "func_replay"]
