"""NumPy in CuPy's place, with only what the benchmark needs. As in CuPy, host arrays do not mix with these."""

from types import SimpleNamespace

import numpy as np


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, out=()):
        return _on_device(ufunc)(*inputs, *out)

    def __getitem__(self, key):
        return ndarray(self._values[key])

    def __setitem__(self, key, value):
        self._values[key] = _inside(value)

    def copy(self):
        return ndarray(self._values.copy())

    def sum(self, axis):
        return ndarray(self._values.sum(axis))


def _inside(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray")
    return value._values if isinstance(value, ndarray) else value


def _on_device(function):
    return lambda *arguments, **options: ndarray(function(*map(_inside, arguments), **options))


def asarray(host):
    return ndarray(np.array(host))


def asnumpy(values):
    return values._values.copy()


class _Device:
    def __init__(self, ordinal):
        assert ordinal == 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def synchronize(self):
        pass


where, maximum, sqrt, sin, cos, exp, pad = map(
    _on_device, (np.where, np.maximum, np.sqrt, np.sin, np.cos, np.exp, np.pad)
)
cuda = SimpleNamespace(Device=_Device)
