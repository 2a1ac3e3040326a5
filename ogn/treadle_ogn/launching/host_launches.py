"""A host's own point-wise kernels, such as a change of axes, fused with those of the graph that they feed or follow."""

from __future__ import annotations

from functools import cache
from typing import Any

import treadle as wp
from treadle.memory.devices import CPU
from treadle.runtime.fused import Stage
from treadle.types.structs import filled_struct
from treadle_ogn.launching.buffers import Destination
from treadle_ogn.launching.deferring import DeferredLaunch, Promise
from treadle_ogn.launching.fusion import LEAST_THREADS, LaunchQueue
from treadle_ogn.launching.kernel_launch import LaunchLayout

_ARRAY = "values"


@cache
def _stage(kernel: wp.Kernel) -> Stage:
    return Stage(kernel, kernel._annotations)


class HostLaunch:
    """Launches `kernel(inputs, outputs)` on the CPU, time and again. Each struct has a 1-D array named `values`."""

    def __init__(self, kernel: wp.Kernel) -> None:
        self._kernel = kernel
        self._asked: set[str] = set()

    def run(self, queue: LaunchQueue | None, into: Destination, **members: Any) -> wp.array:
        """The output, which is only promised if the queue is open. The input must not change while that is held."""
        (input_type, output_type), shape = self._kernel._annotations, members[_ARRAY].shape
        dtype = output_type._members_[_ARRAY].dtype
        port: Any = None
        layout = LaunchLayout(shape[0], [(_ARRAY, port, shape, dtype, "unset")], output_type)
        launch = DeferredLaunch(
            _stage(self._kernel), layout, filled_struct(input_type, members), CPU, into, self._asked
        )
        self._asked = launch.asked
        if queue is None or not queue.is_open or shape[0] < LEAST_THREADS:
            result = launch.result(_ARRAY)
            into.end_run()
            return result
        queue.add(launch)
        return Promise(launch, _ARRAY, dtype)
