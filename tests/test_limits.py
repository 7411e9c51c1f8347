"""Bad files, stated limits, devices with little ability, and programs that run for long."""

import gc
import io
import os
import pickle
import sys
from unittest import mock

import numpy as np
import pytest
from every_kernel import PROGRAMS
from helpers import assert_same, sample
from isolation import new_device

import clarray


def saved(array, **how):
    file = io.BytesIO()
    np.save(file, array, **how)
    return file.getvalue()


def test_a_truncated_or_malformed_file_is_refused(device):
    whole = saved(sample(50_000, "f4"))
    assert_same(clarray.load(io.BytesIO(whole)), sample(50_000, "f4"))
    longer = whole.replace(b"(50000,)", b"(90000,)")
    for content in (b"", whole[:5], whole[:60], whole[:-1], longer, b"not an array" * 9):
        with pytest.raises((ValueError, EOFError)):
            clarray.load(io.BytesIO(content))


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_loading_runs_no_pickled_code(tmp_path):
    tripwire, archive = np.array([Tripwire(str(tmp_path / "ran"))]), io.BytesIO()
    np.savez(archive, clarray_quantized=tripwire)
    for content in (saved(tripwire), pickle.dumps(tripwire)):
        with pytest.raises(ValueError, match="pickle"):
            clarray.load(io.BytesIO(content))
    with pytest.raises(ValueError, match="pickle"):
        clarray.load_quantized(io.BytesIO(archive.getvalue()))
    assert not (tmp_path / "ran").exists()


def test_a_closed_file_and_a_short_buffer_are_refused(device, tmp_path):
    with open(tmp_path / "data", "w+b") as file:
        file.write(saved(np.ones(9)))
    for read in (clarray.load, clarray.fromfile, clarray.load_quantized):
        with pytest.raises(ValueError, match="closed file"):
            read(file)
    with pytest.raises(ValueError, match="smaller than requested"):
        clarray.frombuffer(bytes(16), "f4", count=5)


TOO_DEEP = {
    "empty": lambda x: clarray.empty((1,) * 65),
    "shared_empty": lambda x: clarray.shared_empty((1,) * 65),
    "import": lambda x: clarray.import_(clarray.shared_empty(1, "u1"), shape=(1,) * 65),
    "reshape": lambda x: x.reshape((-1,) + (1,) * 64),
    "broadcast": lambda x: clarray.broadcast_to(x, (1,) * 64 + x.shape),
    "index": lambda x: x[(None,) * 64],
    "ndmin": lambda x: clarray.array(x, ndmin=65),
    "stack": lambda x: clarray.stack([x[(None,) * 63]] * 2),
    "outer": lambda x: clarray.add.outer(x[(None,) * 63], x[:1]),
}


@pytest.mark.parametrize("name", TOO_DEEP)
def test_the_limit_on_rank_is_named(device, name):
    with pytest.raises((ValueError, IndexError), match="64"):
        TOO_DEEP[name](clarray.ones(40_000))


def test_the_highest_rank_works(kernel_device):
    data = sample((2, *(1,) * 61, 3, 4), "i4")
    assert_same((clarray.asarray(data).T + 1).sum(0), (data.T + 1).sum(0))


TOO_LARGE = {
    "zeros": lambda n: clarray.zeros(n, "u1"),
    "arange": lambda n: clarray.arange(n),
    "eye": lambda n: clarray.eye(n >> 20),
    "linspace": lambda n: clarray.linspace(0, 1, n),
    "asarray": lambda n: clarray.asarray(np.broadcast_to(np.uint8(1), n)),
    "shared_empty": lambda n: clarray.shared_empty(n, "u1"),
    "copy": lambda n: clarray.broadcast_to(clarray.ones(1, "u1"), n).copy().to_numpy(),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_the_limit_on_size_is_named(device, name):
    with pytest.raises(MemoryError, match=f"{device.cl_device.max_mem_alloc_size:,} bytes"):
        TOO_LARGE[name](1 << 44)


@pytest.mark.parametrize("as_gpu", [False, True])
def test_every_primitive_on_a_device_without_float64(as_gpu, monkeypatch):
    with new_device(as_gpu, has_float64=False, has_fast_doubles=False, capability=0) as device:
        programs, sources = device.queue.programs, []
        load = programs.load
        monkeypatch.setattr(programs, "load", lambda text: sources.append(text) or load(text))
        for name, program in PROGRAMS.items():
            for got, want in zip(program(clarray), program(np)):
                assert_same(got, want, rtol=1e-5)
            assert not any("double" in source for source in sources), name
    assert sources


def test_a_device_without_images_says_so_and_still_converts_layouts():
    data = sample((1, 5, 6, 3), "f4")
    with new_device(as_gpu=True) as device:
        x = clarray.asarray(data)
        device.cl_device = mock.Mock(wraps=device.cl_device, image_support=False)
        with pytest.raises(ValueError, match="has no images"):
            clarray.layouts.to_image(x, "texture_2d")
        assert_same(clarray.layouts.convert(x, "NHWC", "NCHW"), data.transpose(0, 3, 1, 2))


def churn(steps):
    """Ten operations a step, with views, scalars, reads and sizes that keep changing."""
    x = clarray.zeros(600, "i4")
    for step in range(steps):
        part = x[: 500 + step % 30]
        part += (clarray.full(part.shape, step, "i4") % 2 + 1)[::-1]
        x[0] = abs(x[1:]).max() * 0
        if step % 10 == 0:
            x.to_numpy()
    clarray.synchronize()
    gc.collect()
    held = clarray.stats()
    return sys.getallocatedblocks(), held.bytes_in_use + held.bytes_pooled


def test_memory_stays_flat(kernel_device):
    period = 300
    churn(period)
    objects, nbytes = churn(period)
    later_objects, later_nbytes = churn(period)
    assert later_nbytes <= nbytes
    assert later_objects - objects < period // 2
