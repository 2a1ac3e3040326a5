"""The discrete Fourier transform."""

import numpy as np

import treadle as wp
from treadle_nodes.library.values.operands import as_value, operand
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import Array, chosen


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    values = _samples(inputs)
    axes = chosen(inputs, "axes", {"all": tuple(range(values.ndim)), "last": (-1,)})
    chosen(inputs, "scaling", dict.fromkeys(("backward", "ortho", "forward")))
    if values.size:
        if inputs.centered and inputs.inverse:
            values = np.fft.ifftshift(values, axes)
        with np.errstate(all="ignore"):
            transform = np.fft.ifftn if inputs.inverse else np.fft.fftn
            values = np.ascontiguousarray(transform(values, axes=axes, norm=inputs.scaling), values.dtype)
        if inputs.centered and not inputs.inverse:
            values = np.fft.fftshift(values, axes)
    parts = {"real": values.real, "magnitude": abs(values), "phase": np.angle(values)}
    for name, part in (parts | {"values": np.stack([values.real, values.imag], axis=-1)}).items():
        setattr(outputs, name, as_value(part, values.ndim))


def _samples(inputs: Inputs) -> Array:
    if isinstance(inputs.values, wp.array) and inputs.values.dtype in (wp.complex64, wp.complex128):
        return inputs.values.numpy()
    given = operand(inputs, "values")
    given = given if given.rank or not given.values.ndim else given._replace(rank=1)
    if not given.rank or given.element_shape not in ((), (2,)):
        raise GraphError("expected an array of numbers or of 2-vectors", key="inputs.values")
    values = np.zeros(
        given.values.shape[: given.rank], np.complex128 if given.values.dtype == np.float64 else np.complex64
    )
    values.real, values.imag = np.moveaxis(given.values, -1, 0) if given.element_shape else (given.values, 0)
    return values
