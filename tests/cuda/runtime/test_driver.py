"""What only a fake driver can show: machines that we do not have, and the calls that were made."""

import gc
import multiprocessing
import threading

import numpy as np
import pytest

import treadle as wp
from treadle.memory import devices
from treadle.runtime.cuda import transfers

from ..simulator.driver import Card, FakeDriver
from ..simulator.interpreter import Program


@wp.kernel
def add_one(values: wp.array[float]):
    values[wp.tid()] += 1.0


class NoDriver(FakeDriver):
    def cuDriverGetVersion(self):
        raise RuntimeError("libcuda.so.1 was not found")


@pytest.mark.parametrize(
    ("machine", "name", "message"),
    [
        (NoDriver, "cuda:0", "no NVIDIA driver is installed; the devices here are: cpu$"),
        (lambda: FakeDriver(version=11040), "cuda", "too old: it offers CUDA 11.4, and Treadle needs 12.0"),
        (lambda: FakeDriver([]), "cuda:0", "the NVIDIA driver finds no GPU"),
        (lambda: FakeDriver([Card("Antique", 61), Card()]), "cuda:0", "Antique is too old.* 6.1.*: cpu, cuda:1$"),
        (FakeDriver, "cuda:2", "no device 'cuda:2'; the devices here are: cpu, cuda:0, cuda:1$"),
    ],
)
def test_a_missing_gpu_is_explained(install, machine, name, message):
    install(machine())
    with pytest.raises(wp.DeviceError, match=message):
        wp.zeros(1, device=name)
    assert not wp.is_device_available(name) and wp.get_device().is_cpu


def test_bindings_that_are_newer_than_the_driver_are_explained(install):
    fake = FakeDriver(version=12040)
    fake.CUDA_VERSION = 13000
    install(fake)
    assert "install 'cuda-bindings<13'" in devices.missing_devices()["cuda"]


def test_looking_for_gpus_starts_no_context_and_leaves_the_cpu_the_default(install):
    fake = install(FakeDriver())
    assert wp.get_devices() == ["cpu", "cuda:0", "cuda:1"] and wp.get_preferred_device() == "cuda:0"
    assert [each.arch for each in wp.get_cuda_devices()] == [75, 90]
    wp.synchronize()
    assert wp.zeros(1).device == "cpu" and not fake.calls["cuDevicePrimaryCtxRetain"]


def test_a_scoped_device_holds_for_its_own_thread_and_time(fake):
    seen = []
    with wp.ScopedDevice("cuda:1"):
        thread = threading.Thread(target=lambda: seen.append(wp.get_device()))
        thread.start()
        thread.join()
        seen += [wp.get_device(), wp.get_device("cuda")]
        wp.set_device("cuda:0")
    assert [*seen, wp.get_device()] == ["cpu", "cuda:1", "cuda:1", "cpu"]


@pytest.mark.parametrize("arch", [70, 86, 89, 121])
def test_each_generation_gets_code_that_it_can_load(install, arch):
    install(FakeDriver([Card(arch=arch)]))
    values = wp.zeros(3, device="cuda")
    wp.launch(add_one, 3, [values], device="cuda")
    assert values.numpy().tolist() == [1] * 3


def test_arrays_cross_between_gpus_directly(fake):
    first = wp.array(np.arange(8), float, device="cuda:0")
    wp.launch(add_one, 8, [first], device="cuda:0")
    second, before = wp.zeros(8, device="cuda:1"), fake.copied.copy()
    wp.copy(second[::2], first[::-2])
    wp.launch(add_one, 8, [second], device="cuda:1")
    assert fake.copied - before == {"across": 16}
    assert second.numpy().tolist() == [9, 1, 7, 1, 5, 1, 3, 1]
    with pytest.raises(wp.LaunchError, match="launched on cuda:1, but values is on cuda:0"):
        wp.launch(add_one, 8, [first], device="cuda:1")


def test_a_steady_loop_allocates_nothing_and_waits_once_a_pass(fake):
    def work():
        values = wp.array(np.ones(1000, np.float32), device="cuda:0")
        wp.launch(add_one, 1000, [values], device="cuda:0")
        assert set(wp.clone(values).numpy()) == {2}

    work()
    fake.calls.clear()
    for _ in range(5):
        work()
    assert not fake.calls["cuMemAlloc"] + fake.calls["cuMemHostAlloc"] + fake.calls["cuModuleLoadData"]
    assert fake.calls["cuStreamSynchronize"] == 5


def test_a_long_queue_makes_no_new_events(fake):
    values = wp.zeros(1, device="cuda:0")
    for _ in range(2):
        fake.calls.clear()
        for _ in range(300):
            values.zero_()
    assert fake.calls["cuEventRecord"] >= 2 and not fake.calls["cuEventCreate"]


def test_idle_memory_is_given_back_before_running_out(install):
    install(FakeDriver([Card(memory=16 * 2**20)]))
    kept = wp.zeros(12 * 2**20, wp.uint8, "cuda")
    wp.zeros(3 * 2**20, wp.uint8, "cuda")
    assert wp.zeros(2 * 2**20, wp.uint8, "cuda").numpy().sum() == 0
    with pytest.raises(wp.AllocationError, match=r"cuda:0 is out of memory: 8.0 MiB are needed, and 4.0 of its 16.0"):
        wp.zeros(8 * 2**20, wp.uint8, "cuda")
    assert not kept.numpy().any()


def test_a_large_copy_is_staged_in_pieces(fake, monkeypatch):
    monkeypatch.setattr(transfers, "PIECE_BYTES", 1000)
    host = np.arange(1234, dtype=np.float32)
    np.testing.assert_array_equal(wp.array(host, device="cuda:0").numpy(), host)


def test_a_dropped_kernel_is_unloaded_only_after_it_has_run(install, kernel_of):
    fake = install(FakeDriver())
    values = wp.zeros(1, device="cuda")
    wp.launch(kernel_of("a: wp.array[float]", "a[0] = 4.0"), 1, [values], device="cuda")
    gc.collect()
    assert fake.count(Program) == 1
    assert values.numpy()[0] == 4 and fake.count(Program) == 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
def test_a_forked_child_is_told_to_spawn(fake):
    values = wp.zeros(1, device="cuda:0")

    def child():
        for attempt in (values.numpy, lambda: wp.get_device("cuda:0")):
            with pytest.raises(wp.DeviceError, match="spawn"):
                attempt()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
