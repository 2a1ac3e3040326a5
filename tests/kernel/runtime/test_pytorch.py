"""PyTorch is not a dependency, so a tensor here is a NumPy array that speaks DLPack as one does."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp


class Tensor:
    is_cuda, is_leaf, grad = False, True, None

    def __init__(self, host, requires_grad=False):
        self.host, self.requires_grad = host, requires_grad

    def detach(self):
        return Tensor(self.host)

    def __dlpack__(self):
        assert not self.requires_grad
        return self.host.__dlpack__()


def test_values_and_gradients_are_shared_both_ways(monkeypatch):
    torch = SimpleNamespace(from_dlpack=lambda source: Tensor(np.from_dlpack(source)), float16="half")
    monkeypatch.setitem(sys.modules, "torch", torch)
    tensor = Tensor(np.zeros((4, 3), np.float32)[::2], requires_grad=True)
    tensor.grad = Tensor(np.full((2, 3), 5, np.float32))
    points = wp.from_torch(tensor, wp.vec3)
    assert points.shape == (2,) and (points.grad.numpy() == 5).all()
    back = wp.to_torch(points)
    points.fill_(1), points.grad.fill_(2)
    for each in (tensor, back):
        assert each.requires_grad and each.host.tolist() == [[1] * 3] * 2 and (each.grad.host == 2).all()
    assert (wp.dtype_from_torch("torch.int64"), wp.dtype_to_torch(wp.float16)) == (wp.int64, "half")


def test_a_tensor_is_filled_in_place_and_serves_as_an_argument(kernel_of):
    tensor = Tensor(np.zeros(3, np.float32))
    wp.from_torch(tensor).assign([1.0, 2.0, 3.0])
    wp.launch(kernel_of("a: wp.array[float]", "a[wp.tid()] *= 2.0"), 3, [tensor])
    assert tensor.host.tolist() == [2, 4, 6]


def test_a_view_that_runs_backwards_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace())
    with pytest.raises(ValueError, match="cannot run backwards"):
        wp.to_torch(wp.zeros(2)[::-1])
