"""Gradient descent on arrays, and in `linear`, iterative solvers of linear systems."""

from treadle.optim import linear
from treadle.optim.descent import SGD, Adam

__all__ = ["SGD", "Adam", "linear"]
