"""Geometry as one instance of itself."""

import numpy as np

from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import Instances


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    groups = [Instances(inputs.geometry, np.eye(4)[np.newaxis])] if inputs.geometry else []
    outputs.geometry = Bundle(instances=groups)
