"""Devices, memory, caches, threads and failures."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
from conftest import device_with
from helpers import assert_same, counting, empty_the_pool, only_kernels, sample
from isolation import new_device, python

import clarray
from clarray._runtime import drivers


def test_importing_opens_no_device():
    done = python("-c", "import sys, clarray; assert 'pyopencl' not in sys.modules")
    assert done.returncode == 0, done.stderr


def test_with_no_driver_the_first_use_says_what_to_install():
    hide = "from clarray._runtime import drivers; drivers.find_devices = list"
    done = python("-c", f"import clarray; {hide}; clarray.zeros(3)")
    assert "NoDeviceError" in done.stderr
    assert drivers.install_advice() in done.stderr


def test_the_command_lists_every_device_and_marks_the_default():
    done = python("-m", "clarray")
    assert all(device.name in done.stdout for device in clarray.devices())
    assert f"* {clarray.default_device()}" in done.stdout


def test_variables_choose_the_device_and_its_settings():
    wanted = clarray.default_device()
    done = python(
        "-c",
        "import clarray; d = clarray.default_device(); "
        "print(d, d.min_kernel_size, d.target.is_gpu, d.shares_memory, d.memory_limit); "
        "clarray.i0([2, 1])",
        CLARRAY_DEVICE=wanted.platform[1:].swapcase(),
        CLARRAY_MIN_KERNEL_SIZE="7",
        CLARRAY_AS_GPU="1",
        CLARRAY_STRICT="1",
        CLARRAY_MEMORY_LIMIT="3m",
    )
    assert done.stdout.strip() == f"{wanted} 7 True False {3 << 20}"
    assert "FallbackError" in done.stderr


@pytest.mark.parametrize("name", ["DEVICE", "MIN_KERNEL_SIZE", "AS_GPU", "STRICT", "MEMORY_LIMIT"])
def test_a_bad_variable_is_reported(name):
    done = python("-m", "clarray", **{f"CLARRAY_{name}": "nonsense"})
    assert done.returncode == 1
    assert "'nonsense'" in done.stderr
    assert "Traceback" not in done.stderr


def test_arrays_move_between_devices(device):
    other, data = device_with(min_kernel_size=5), sample((300, 200), "f4")
    x = clarray.asarray(data) + 1
    moved = x.T.to_device(other)
    assert (x.device, moved.device) == (device, other)
    assert x.to_device(device) is x
    x[...] = 0
    assert_same(moved * 2, (data.T + 1) * 2)
    with pytest.raises(ValueError, match="two devices"):
        x.T + moved


def test_memory_returns_to_the_pool_and_is_reused(kernel_device):
    data = sample(1 << 16, "f4")
    x = clarray.asarray(data)
    empty_the_pool(kernel_device)
    assert_same(x + 1, data + 1)
    with counting() as work:
        for number in range(20):
            assert_same(x + number, data + number)
    assert (work.bytes_in_use, work.bytes_pooled) == (0, 0)
    with counting() as work:
        del x
    assert (work.bytes_in_use, work.bytes_pooled) == (-data.nbytes, data.nbytes)


def test_recorded_work_does_not_hoard_dead_inputs(kernel_device):
    frame = np.ones(1 << 23, "u4")
    total = clarray.zeros_like(frame)
    before, peak = clarray.stats().bytes_in_use, 0
    for _ in range(24):
        total += clarray.asarray(frame)
        peak = max(peak, clarray.stats().bytes_in_use - before)
    assert peak <= 13 * frame.nbytes
    assert total[-1] == 24


def test_an_array_past_the_devices_limit_is_refused_at_once(device):
    with pytest.raises(MemoryError, match="limit for one array"):
        clarray.empty(device.cl_device.max_mem_alloc_size + 1, "u1")


def test_a_result_too_large_to_store_spoils_only_itself(kernel_device):
    row = clarray.asarray(np.arange(1 << 20))
    huge, fine = row[:, None] + row, row * 2
    derived = huge[0] + 1
    with pytest.raises(MemoryError):
        clarray.synchronize()
    with pytest.raises(MemoryError, match="limit for one array"):
        huge[:2, :2].to_numpy()
    assert_same(fine, np.arange(1 << 20) * 2)
    assert_same(derived, np.arange(1 << 20) + 1)


def test_a_failed_launch_spoils_only_what_depends_on_it(monkeypatch):
    with new_device() as device:
        x, y = clarray.asarray(np.arange(50)), clarray.asarray(np.arange(60))
        spoiled = x + 1
        dependent, independent = spoiled[::-1] * spoiled.sum(), y + 1
        monkeypatch.setattr(device.queue, "launch", mock.Mock(wraps=device.queue.launch))
        device.queue.launch.side_effect = [OSError("no launch"), *[mock.DEFAULT] * 9]
        for array in (spoiled, dependent):
            with pytest.raises(RuntimeError, match="no launch"):
                array.to_numpy()
    assert_same(independent, np.arange(60) + 1)
    assert_same(x, np.arange(50))


def test_an_interrupted_build_loses_nothing(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with new_device() as device:
        x = clarray.asarray(np.arange(50))
        x[1:] += 5
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(device.queue.programs, "kernel", interrupt)
            x.to_numpy()
    assert x.tolist() == [0, *range(6, 55)]


def test_without_float64_that_work_runs_on_the_host():
    data = np.linspace(0, 1, 100)
    with new_device(has_float64=False), counting() as work:
        wide, narrow = clarray.asarray(data) / 3, clarray.asarray(data, "f4") / 3
    assert (work.host_ops, work.kernels_launched) == (1, 1)
    assert_same(wide, data / 3)
    assert_same(narrow, data.astype("f4") / 3)


@pytest.mark.parametrize("is_gpu", [False, True])
def test_small_limits_on_arguments_lanes_and_groups(is_gpu):
    data = sample((30, 500), "i4")
    with new_device(is_gpu=is_gpu, parameter_bytes=32, lanes=8, group_size=16), only_kernels():
        x = clarray.asarray(data)
        result = x * 3 - x.sum(axis=1, keepdims=True)
    assert_same(result, data * 3 - data.sum(axis=1, keepdims=True))


def test_the_handles_buffer_is_shared_with_views_and_stays_current(device):
    x = clarray.asarray(np.arange(12, dtype="i4").reshape(3, 4))
    row = x[1]
    buffer = row.handle.buffer
    assert buffer is x.handle.buffer
    assert (row.handle.offset, row.handle.strides, row.handle.parent) == (16, (4,), x.handle)
    x *= 2
    row += 1
    seen = np.empty((3, 4), "i4")
    cl.enqueue_copy(cl.CommandQueue(buffer.context), seen, buffer)
    assert seen.tolist() == x.tolist() == [[0, 2, 4, 6], [9, 11, 13, 15], [16, 18, 20, 22]]


def test_threads_share_arrays_and_kernels(device):
    data = sample(50_000, "i4")
    shared = clarray.asarray(data) * 3

    def work(number):
        with device:
            own = clarray.asarray(data + number)
            for _ in range(20):
                own[1:] += shared[1:]
                yield int((own * shared).sum())

    def expected(number):
        own = data + number
        for _ in range(20):
            own[1:] += data[1:] * 3
            yield int((own * data * 3).sum())

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda number: list(work(number)), range(8)))
    assert results == [list(expected(number)) for number in range(8)]


def test_stats_are_a_snapshot(kernel_device):
    with counting() as work:
        before = clarray.stats()
        clarray.asarray(np.zeros(100, "f4")).to_numpy()
    assert (work.bytes_to_device, work.bytes_to_host) == (400, 400)
    assert clarray.stats().bytes_to_host == before.bytes_to_host + 400
    with pytest.raises(dataclasses.FrozenInstanceError):
        before.fallbacks = 0
