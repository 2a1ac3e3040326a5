"""A fake of `cuda.bindings.driver`, with the real module's types and constants.

Each call is checked against the real function: its arguments by the real signature and conversions, and its results
and status by the real documentation. What that documentation forbids raises `Misuse`.
"""

import collections
import contextlib
import ctypes
import functools
import inspect
import itertools
import re
import sys
import threading
import time
from dataclasses import dataclass

import numpy as np
from cuda.bindings import driver as real

from .interpreter import Program
from .memory import Memory, Misuse
from .queues import Capture, Queue, at_once

STEPS_PER_QUERY = 200
LONGEST_QUEUE = 1024
LEGACY_STREAM = 1
_WITHOUT_CONTEXT = re.compile(r"cu(Init|Driver|Device|CtxPush|Pointer)")
_WAITS_FOR_THE_GPU = ("cuMemFree", "cuMemFreeHost", "cuModuleUnload")
NEWEST_PTX = (8, 0)
"""What the oldest driver that Treadle accepts can read."""


@dataclass
class Card:
    name: str = "Interpreter"
    arch: int = 75
    memory: int = 64 * 2**20
    shared_bytes: int = 99 * 1024
    has_watchdog: bool = False
    multiprocessors: int = 2


@dataclass
class _Event:
    ordinal: int
    is_timed: bool
    queue: Queue | None = None
    place: int = 0
    capture: Capture | None = None
    follows: frozenset = frozenset()
    time: float = 0.0


class Refusal(Exception):
    """A status that the real driver would return."""


@functools.cache
def _has_real_driver():
    try:
        real.cuDriverGetVersion()
    except RuntimeError:
        return False
    return True


@functools.cache
def _documented(name):
    """The statuses that a function may return, and the types of its further results."""
    section = getattr(real, name).__doc__.partition("Returns\n-------\n")[2].split("\n\n")[0]
    return set(re.findall(r"CUDA_\w+", section)), re.findall(r"^\w+ : (?::py:obj:`~\.)?(\w+)", section, re.MULTILINE)


_accepted = set()


def _check_arguments(name, arguments):
    """With no driver installed, the real function converts its arguments and only then fails."""
    key = (name, *map(type, arguments))
    if key not in _accepted:
        inspect.signature(getattr(real, name)).bind(*arguments)
        if not _has_real_driver():
            with contextlib.suppress(RuntimeError):
                getattr(real, name)(*arguments)
        _accepted.add(key)


class FakeDriver:
    def __init__(self, cards=None, version=real.CUDA_VERSION, eager=False):
        """An `eager` one starts work at once, as an idle GPU does; otherwise work starts as late as it may."""
        self.cards = [Card(), Card(arch=90)] if cards is None else cards
        self.version, self.eager = version, eager
        self.memory = Memory()
        self.calls = collections.Counter()
        self.copied = collections.Counter()
        """Bytes, by direction."""
        self.on_load = lambda ptx: None
        self.contexts = collections.defaultdict(list)
        """Each thread's stack."""
        self._lock = threading.RLock()
        self._started = False
        self._objects, self._handles = {}, itertools.count(0x1000)
        self._legacy = [Queue(ordinal, False) for ordinal in range(len(self.cards))]
        self._queues = list(self._legacy)
        self._printed = []

    def __getattr__(self, name):
        if not re.match("cu[A-Z]", name):
            return getattr(real, name)
        body = getattr(type(self), f"_{name}", None)
        if body is None:
            raise Misuse(f"the fake driver does not know {name}")
        return functools.partial(self._call, name, body)

    def _call(self, name, body, *arguments):
        _check_arguments(name, arguments)
        statuses, kinds = _documented(name)
        with self._lock:
            self.calls[name] += 1
            if not self._started and name not in ("cuInit", "cuDriverGetVersion"):
                raise Misuse(f"{name} is called before cuInit")
            if not _WITHOUT_CONTEXT.match(name) and not self.contexts[threading.get_ident()]:
                raise Misuse(f"{name} is called with no current context")
            if name in _WAITS_FOR_THE_GPU and any(x.capture and x.ordinal == self._current for x in self._queues):
                raise Misuse(f"{name} waits for the whole GPU, which spoils a capture")
            try:
                results = body(self, *arguments)
                for queue in self._queues if self.eager else ():
                    collections.deque(itertools.islice(queue.until(queue.queued), STEPS_PER_QUERY), 0)
            except Refusal as refusal:
                status = f"CUDA_ERROR_{refusal}"
                assert status in statuses or name == "cuInit", f"{name} is not documented to return {status}"
                return (getattr(real.CUresult, status), *[None] * len(kinds))
        results = () if results is None else results if isinstance(results, tuple) else (results,)
        typed = [getattr(real, kind)(x) if kind.startswith("CU") else x for kind, x in zip(kinds, results, strict=True)]
        return (real.CUresult.CUDA_SUCCESS, *typed)

    @property
    def _current(self):
        return self.contexts[threading.get_ident()][-1]

    def _register(self, thing):
        handle = next(self._handles)
        self._objects[handle] = thing
        return handle

    def _find(self, handle, kind):
        found = self._objects.get(int(handle))
        if not isinstance(found, kind):
            raise Misuse(f"{handle!r} is destroyed, or is not a handle of the right kind")
        return found

    def _forget(self, handle, kind):
        self._find(handle, kind)
        del self._objects[int(handle)]

    def count(self, kind):
        return sum(isinstance(each, kind) for each in self._objects.values())

    def _queue(self, stream):
        queue = self._legacy[self._current] if int(stream) in (0, LEGACY_STREAM) else self._find(stream, Queue)
        if queue.ordinal != self._current:
            raise Misuse("a stream is used in another GPU's context")
        return queue

    def _ordered(self, stream):
        """The stream, now waiting for what the legacy stream's rules put before its next work."""
        queue, legacy = self._queue(stream), self._legacy[self._current]
        if len(queue.pending) > LONGEST_QUEUE:
            raise Misuse("a stream's queue is full, so the call would block where nothing can cancel it")
        blocking = [each for each in self._queues if each.is_blocking and each.ordinal == queue.ordinal]
        for other in blocking if queue is legacy else [legacy] * (queue.is_blocking and not queue.capture):
            if other.capture:
                raise Misuse("the legacy stream is used while a blocking stream is being captured")
            if other.pending:
                queue.wait_for(other)
        return queue

    def _progress(self, queue, count, steps=STEPS_PER_QUERY):
        if queue.capture:
            raise Misuse("a stream is waited for while it is being captured")
        collections.deque(itertools.islice(queue.until(count), steps), 0)
        if queue.finished < count:
            raise Refusal("NOT_READY")

    def _cuDriverGetVersion(self):
        return self.version

    def _cuInit(self, flags):
        assert flags == 0
        if not self.cards:
            raise Refusal("NO_DEVICE")
        self._started = True

    def _cuDeviceGetCount(self):
        return len(self.cards)

    def _cuDeviceGet(self, ordinal):
        return range(len(self.cards))[ordinal]

    def _cuDeviceGetName(self, length, device):
        return (self.cards[int(device)].name.encode() + b"\0").ljust(length)

    def _cuDeviceTotalMem(self, device):
        return self.cards[int(device)].memory

    def _cuDeviceGetAttribute(self, attribute, device):
        major, minor = divmod(self.cards[int(device)].arch, 10)
        known = {"COMPUTE_CAPABILITY_MAJOR": major, "COMPUTE_CAPABILITY_MINOR": minor, "UNIFIED_ADDRESSING": 1}
        known["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] = self.cards[int(device)].shared_bytes
        known["KERNEL_EXEC_TIMEOUT"] = int(self.cards[int(device)].has_watchdog)
        known["MULTIPROCESSOR_COUNT"] = self.cards[int(device)].multiprocessors
        known["MAX_THREADS_PER_MULTIPROCESSOR"] = 1024
        return known[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _cuDevicePrimaryCtxRetain(self, device):
        return self._register(int(device))

    def _cuCtxPushCurrent(self, context):
        self.contexts[threading.get_ident()].append(self._find(context, int))

    def _cuCtxPopCurrent(self):
        return self.contexts[threading.get_ident()].pop()

    def _cuMemGetInfo(self):
        total = self.cards[self._current].memory
        return total - self.memory.used(self._current), total

    def _cuMemAlloc(self, size):
        if not size:
            raise Refusal("INVALID_VALUE")
        if size > self._cuMemGetInfo()[0]:
            raise Refusal("OUT_OF_MEMORY")
        return self.memory.allocate(size, self._current)

    def _cuMemFree(self, ptr):
        self.memory.free(int(ptr), self._current)

    def _cuMemHostAlloc(self, size, flags):
        return self.memory.allocate(size, None)

    def _cuMemFreeHost(self, ptr):
        self.memory.free(ptr, None)

    def _cuPointerGetAttribute(self, attribute, ptr):
        if not self.contexts[threading.get_ident()]:
            raise Refusal("INVALID_CONTEXT")  # The documentation allows this.
        found = self.memory.holding(int(ptr))
        if found is None:
            raise Refusal("INVALID_VALUE")
        return {"CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL": found.ordinal or 0}[attribute.name]

    def _copy(self, direction, target, target_ordinal, source, source_ordinal, size, stream):
        sides = (int(target), size, target_ordinal), (int(source), size, source_ordinal)
        if any(self.memory.find(*side).ordinal != side[2] for side in sides):
            raise Misuse(f"a pointer does not suit a copy {direction}")
        if abs(int(target) - int(source)) < size:
            raise Misuse("the two sides of a copy overlap")
        self.copied[direction] += size
        self._ordered(stream).add(at_once(lambda: np.copyto(*(self.memory.view(*side) for side in sides))))

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        self._copy("up", target, self._current, source, None, size, stream)

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        self._copy("down", target, None, source, self._current, size, stream)

    def _cuMemcpyDtoDAsync(self, target, source, size, stream):
        self._copy("within", target, self._current, source, self._current, size, stream)

    def _cuMemcpyPeerAsync(self, target, target_context, source, source_context, size, stream):
        target_ordinal, source_ordinal = self._find(target_context, int), self._find(source_context, int)
        self._copy("across", target, target_ordinal, source, source_ordinal, size, stream)

    def _cuMemsetD8Async(self, ptr, value, size, stream):
        where = int(ptr), size, self._current
        self._ordered(stream).add(at_once(lambda: self.memory.view(*where).fill(value)))

    def _cuModuleLoadData(self, image):
        if not image.endswith(b"\0"):
            raise Misuse("PTX must end in a zero byte")
        if tuple(map(int, re.search(rb"\.version (\d+)\.(\d+)", image).groups())) > NEWEST_PTX:
            raise Refusal("UNSUPPORTED_PTX_VERSION")
        program = Program(image[:-1].decode(), self.memory, self._current)
        if program.entry.architecture > self.cards[self._current].arch or program.sizes["param"] > 4096:
            raise Refusal("INVALID_PTX")
        self.on_load(image[:-1].decode())
        return self._register(program)

    def _cuModuleGetFunction(self, module, name):
        if self._find(module, Program).entry.name != name.decode():
            raise Refusal("NOT_FOUND")
        return int(module)

    def _cuModuleUnload(self, module):
        self._forget(module, Program)

    def _cuFuncSetAttribute(self, function, attribute, value):
        most = self.cards[self._current].shared_bytes
        if attribute.name != "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES" or value > most:
            raise Refusal("INVALID_VALUE")
        self._find(function, Program).shared_limit = value

    def _cuLaunchKernel(self, function, *arguments):
        blocks, grid_y, grid_z, threads, block_y, block_z, shared, stream, pointers, extra = arguments
        program = self._find(function, Program)
        if (grid_y, grid_z, block_y, block_z, extra) != (1, 1, 1, 1, 0) or program.ordinal != self._current:
            raise Misuse("the fake launches only along x, with kernelParams, in the module's own context")
        if not (
            0 < blocks < 2**31
            and 0 < threads <= program.entry.most_threads
            and shared + program.sizes["shared"] <= program.shared_limit
        ):
            raise Refusal("INVALID_VALUE")
        parameters = b""
        for at, each in enumerate(program.entry.parameters):
            start = ctypes.c_void_p.from_address(pointers + 8 * at).value
            parameters += bytes(-len(parameters) % each.align) + ctypes.string_at(start, each.size)
        self._ordered(stream).add(
            lambda: (yield from self._find(function, Program).run(blocks, threads, shared, parameters, self._printed))
        )

    def _cuStreamCreate(self, flags):
        self._queues.append(Queue(self._current, flags != int(real.CUstream_flags.CU_STREAM_NON_BLOCKING)))
        return self._register(self._queues[-1])

    def _cuStreamDestroy(self, stream):
        self._queues.remove(self._find(stream, Queue))
        self._forget(stream, Queue)

    def _cuStreamQuery(self, stream):
        self._progress(self._queue(stream), self._queue(stream).queued)

    def _cuStreamSynchronize(self, stream):
        queue = self._ordered(stream)
        self._progress(queue, queue.queued, None)
        sys.stdout.write("".join(self._printed))
        self._printed.clear()

    def _cuStreamWaitEvent(self, stream, event, flags):
        queue, mark = self._ordered(stream), self._find(event, _Event)
        if mark.capture and not mark.capture.queues[0].capture:
            raise Misuse("a stream waits for an event from a capture that has ended")
        if mark.capture and not queue.capture:
            queue.capture, queue.follows = mark.capture, mark.follows
            mark.capture.queues.append(queue)
        elif mark.queue and queue.capture is not mark.capture:
            raise Misuse("a captured stream waits for an event from outside its capture")
        elif mark.capture:
            queue.follows |= mark.follows
        elif mark.queue:
            other, place = mark.queue, mark.place
            queue.add(lambda: other.until(place))

    def _cuEventCreate(self, flags):
        return self._register(_Event(self._current, not flags & int(real.CUevent_flags.CU_EVENT_DISABLE_TIMING)))

    def _cuEventDestroy(self, event):
        self._forget(event, _Event)

    def _cuEventRecord(self, event, stream):
        queue, mark = self._ordered(stream), self._find(event, _Event)
        if mark.ordinal != queue.ordinal:
            raise Refusal("INVALID_HANDLE")
        if not queue.capture:
            queue.add(at_once(lambda: setattr(mark, "time", time.perf_counter())))
        mark.queue, mark.place, mark.capture, mark.follows = queue, queue.queued, queue.capture, queue.follows

    def _cuEventQuery(self, event):
        mark = self._find(event, _Event)
        if mark.capture:
            raise Misuse("an event from a capture is queried")
        if mark.queue:
            self._progress(mark.queue, mark.place)

    def _cuEventElapsedTime(self, start, end):
        marks = [self._find(each, _Event) for each in (start, end)]
        if not all(mark.is_timed and mark.queue for mark in marks):
            raise Refusal("INVALID_HANDLE")
        if any(mark.queue.finished < mark.place for mark in marks):
            raise Refusal("NOT_READY")
        return 1000 * (marks[1].time - marks[0].time)

    def _cuStreamBeginCapture(self, stream, mode):
        queue = self._queue(stream)
        if queue.capture or queue in self._legacy or mode.name != "CU_STREAM_CAPTURE_MODE_RELAXED":
            raise Misuse("the fake captures an ordinary stream, once at a time, in the relaxed mode")
        queue.capture, queue.follows = Capture(queue), frozenset()

    def _cuStreamEndCapture(self, stream):
        capture = self._queue(stream).capture
        if capture is None or capture.queues[0] is not self._queue(stream):
            raise Misuse("a capture must end on the stream where it began")
        for queue in capture.queues:
            queue.capture = None
        if len(capture.queues[0].follows) < len(capture.work):
            raise Misuse("a capture ends with work that its first stream has not waited for")
        return self._register(capture)

    def _cuGraphInstantiate(self, graph, flags):
        return self._register(tuple(self._find(graph, Capture).work))

    def _cuGraphDestroy(self, graph):
        self._forget(graph, Capture)

    def _cuGraphExecDestroy(self, executable):
        self._forget(executable, tuple)

    def _cuGraphLaunch(self, executable, stream):
        pieces = self._find(executable, tuple)
        self._ordered(stream).add(lambda: itertools.chain.from_iterable(work() for work in pieces))
