"""Barriers and trips through scratch memory, put anywhere in a race-free kernel, must change nothing."""

import numpy as np
import pytest

import treadle as wp
from treadle.runtime.launch import launch_on

from ...codegen.test_generated_kernels import Author, arguments, bits


class Interrupting(Author):
    def statement(self, depth, in_loop):
        extras = [[], ["wp.block_barrier()"], ["wp.block_barrier()"]]
        if not self.in_helper:
            extras.append(["own[k & 1] = x", "x = own[k & 1]"])
        return [*self.random.choice(extras), *super().statement(depth, in_loop)]


def both_kernels(load, seed):
    text = Interrupting(seed, plain=True).module()
    text = text.replace("    i = wp.tid()\n", "    i = wp.tid()\n    own = OWN\n")
    plain = text.replace("wp.block_barrier()", "pass").replace("OWN", "wp.vec2()")
    return load(plain)["main"], load(text.replace("OWN", "wp.scratch_array(2, per_thread=True)"))["main"], text


@pytest.mark.parametrize("seed", range(200, 205))
def test_on_the_cpu(load, processors, seed):
    plain, cooperative, text = both_kernels(load, seed)
    for length in (5, 65):
        wanted, found = arguments(length, seed), arguments(length, seed)
        wp.launch(plain, length, wanted)
        launch_on(processors[seed % 4], cooperative, length, found, 24)
        assert bits(found) == bits(wanted), text


@pytest.mark.parametrize("seed", range(300, 302))
def test_on_a_gpu(gpu, load, seed):
    plain, cooperative, text = both_kernels(load, seed)
    wanted = arguments(100, seed)
    found = [wp.from_numpy(each) if isinstance(each, np.ndarray) else each for each in wanted]
    wp.launch(plain, 100, wanted, device="cpu")
    wp.launch(cooperative, 100, found, block_dim=72)
    assert bits([each.numpy() for each in found[-4:]]) == bits(wanted), text
