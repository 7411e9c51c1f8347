"""clarray.fft."""

import subprocess
import sys

import numpy as np
import pytest
from compositions import check_composition, check_on_device
from conftest import device_with
from helpers import assert_same, counting, only_kernels, sample
from parity import cases, check

import clarray
from clarray._runtime import vkfft
from clarray._runtime.errors import ProtectedMemoryError


@cases("""
    xp.fft.fftshift(t), xp.fft.ifftshift(t), xp.fft.fftshift(t, 1), xp.fft.ifftshift(t, (-1, 1, 1))
    xp.fft.fftshift([1, 2, 3]), xp.fft.fftshift(e), xp.fft.ifftshift(k[:1])
    xp.fft.fftfreq(7), xp.fft.fftfreq(8, 0.1), xp.fft.fftfreq(j, s), xp.fft.fftfreq(1)
    xp.fft.rfftfreq(7), xp.fft.rfftfreq(8, d=0.1), xp.fft.rfftfreq(1)
    xp.fft.fft(a), xp.fft.irfft2(c, norm="ortho")
    xp.fft.ifft(c, None, 0, None, c), xp.fft.rfft([1, 2])
    xp.fft.fftshift(a, 2)  # raises
    xp.fft.fftfreq(2.0)  # raises
    xp.fft.fftfreq(-2)  # raises
    xp.fft.rfftfreq(0)  # raises
""")
def test_composition(case):
    check_composition(case)


@cases("""
    np.fft.fftshift(a), xp.fft.fftfreq(n * 6 + 1, 0.3)
""")
def test_on_device(device, case):
    check_on_device(device, case)


@pytest.fixture
def without_vkfft(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvkfft.opencl", None)
    vkfft.backend.cache_clear()
    yield
    vkfft.backend.cache_clear()


@pytest.fixture
def with_vkfft(gpu_kernels):
    pytest.importorskip("pyvkfft.opencl")


@pytest.fixture
def no_plans(monkeypatch):
    monkeypatch.setattr(vkfft, "_plans", {})


def assert_runs_in_numpy(device):
    signal = sample(16, "f4")
    x = clarray.asarray(signal, device=device)
    with counting() as work:
        spectrum = np.fft.rfft(x)
    assert (work.host_ops, work.fallbacks) == (1, 0)
    assert_same(spectrum, np.fft.rfft(signal))


def assert_close(got, want):
    error = 10 * np.finfo(want.dtype).eps * np.nanmax(abs(want))
    assert_same(got, want, atol=float(error))


@pytest.mark.parametrize("as_gpu", [False, True])
def test_without_pyvkfft_transforms_are_not_fallbacks(without_vkfft, as_gpu):
    assert_runs_in_numpy(device_with(strict=True, min_kernel_size=0, as_gpu=as_gpu))


def test_small_transforms_run_in_numpy():
    assert_runs_in_numpy(device_with(strict=True, min_kernel_size=None, as_gpu=True))


def test_pyvkfft_is_imported_only_when_needed():
    program = "import sys, clarray.fft; clarray.fft.fft([1, 2]); print('pyvkfft' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        ("c8", "fft(x)"),
        ("c8", "ifft(x, axis=0, norm='forward')"),
        ("c8", "fft2(x.T, norm='ortho')"),
        ("c8", "ifftn(x[::-1, ::2], (6, 8), (0, 1))"),
        ("c8", "ifft2(x.reshape(6, 2, 4), (-1, 5), (0, 2))"),
        ("c8", "fftn(x[:, None])"),
        ("c8", "fft(np.broadcast_to(x[0], (6, 8)))"),
        ("c8", "fft(x[0], 1 << 16)"),
        ("c8", "irfft(x, 8)"),
        ("c8", "irfft(x[:, :2], 8)"),
        ("c8", "irfft(x, 5, norm='ortho')"),
        ("c8", "irfft(x, 1)"),
        ("c8", "irfft2(x[:, :5])"),
        ("c8", "irfftn(x, (8, 6), (1, 0), 'forward')"),
        ("c8", "hfft(x[:, :5])"),
        ("f4", "hfft(x, 5, norm='forward')"),
        ("f4", "ihfft(x)"),
        ("f4", "rfft(x, 5)"),
        ("f4", "rfft2(x)"),
        ("f4", "rfftn(x, axes=(1, 0), norm='ortho')"),
        ("f2", "rfft(x)"),
        ("f2", "irfft(x, 8)"),
        ("c16", "ifft(x)"),
        ("f8", "rfft(x)"),
        ("i1", "irfft(x, 8)"),
        ("?", "fft(x)"),
    ],
)
def test_transforms_stay_on_the_device(with_vkfft, dtype, call):
    def transformed(x):
        return eval(f"np.fft.{call}", {"np": np, "x": x})

    signal = sample((6, 8), dtype)
    x = clarray.asarray(signal)
    transformed(x).to_numpy()  # Builds and checks the plans.
    with only_kernels() as work:
        result = transformed(x)
    assert (work.bytes_to_host, work.kernels_built) == (0, 0)
    assert_close(result, transformed(signal))
    assert_same(x, signal)


def test_the_factor_of_a_float16_transform_is_not_rounded_to_float16(with_vkfft):
    signal = sample((6, 7), "f2")
    x = clarray.asarray(signal)
    with only_kernels():
        result = np.fft.ifft(x)
    assert_close(result, np.fft.ifft(signal.astype("f4")))


@pytest.mark.parametrize("shape", [(1 << 17,), (256, 512)], ids=str)
def test_large_round_trips_stay_on_the_device_by_default(with_vkfft, shape):
    signal = sample(shape, "f4")
    x = clarray.asarray(signal, device=device_with(strict=True, min_kernel_size=None, as_gpu=True))
    assert_close(np.fft.rfftn(x), np.fft.rfftn(signal))
    np.fft.irfftn(np.fft.rfftn(x))  # Builds and checks the inverse's plans.
    with only_kernels() as work:
        result = np.fft.irfftn(np.fft.rfftn(x))
    assert work.bytes_to_host == 0
    assert_close(result, signal)


@pytest.mark.parametrize("length", [17, 1019])
def test_prime_lengths(with_vkfft, length):
    signal = sample((3, length), "c8")
    assert_close(np.fft.fft(clarray.asarray(signal)), np.fft.fft(signal))


@cases("""
    xp.fft.fft(c, out=c), xp.fft.ifft(c, out=c[::-1]), xp.fft.irfft(c, n, out=h)
    xp.fft.fft(h, out=c), xp.fft.fft(c, out=xp.zeros((6, n), "c16"))
    xp.fft.fft(a, j + 2, j - 1), xp.fft.fftn(c, axes=(1, 1)), xp.fft.fftn(c, axes=())
    xp.fft.fft(e), xp.fft.fft(e, 2, 0)
    y = xp.fft.fft(c); c += 1; y += 1; y, xp.fft.fft(c), xp.fft.fft(y)
    xp.fft.rfft(c)  # raises
    xp.fft.fft(z)  # raises
    xp.fft.fft(a, 0)  # raises
    xp.fft.fft(a, -1)  # raises
    xp.fft.fft(a, 2.0)  # raises
    xp.fft.fft(a, axis=2)  # raises
    xp.fft.fft(a, norm="none")  # raises
    xp.fft.fft(a, out=b)  # raises
    xp.fft.rfft(a, out=c)  # raises
    xp.fft.irfft(c[:, :1])  # raises
    xp.fft.fft2(v)  # raises
    xp.fft.fftn(a, (4,), (0, 1))  # raises
""")
def test_arguments_like_numpy(with_vkfft, case):
    check(case, rtol=1e-5)


def test_rows_of_a_larger_array_are_transformed_where_they_lie(with_vkfft):
    signal = sample((40, 64), "c8")
    x = clarray.asarray(signal)
    for first in (0, 1, 16, 32):
        part = slice(first, first + 8)
        assert_close(np.fft.fft(x[part]), np.fft.fft(signal[part]))
        assert_close(np.fft.rfft(x.view("f4")[part]), np.fft.rfft(signal.view("f4")[part]))
    assert_same(x, signal)


def test_a_transposed_input_that_starts_between_complex_numbers(with_vkfft):
    signal = sample(1 + 4 * 6 * 8, "f8")
    x = clarray.asarray(signal)
    for call in (
        lambda z: np.fft.rfft(z[1:].reshape(4, 6, 8).transpose(1, 0, 2)),
        lambda z: np.fft.fft(z[1:].view("c16").reshape(12, 8).T),
    ):
        assert_close(call(x), call(signal))


def test_an_operator_writes_a_transform_into_part_of_an_array(with_vkfft):
    signal = sample(64, "c8")
    x, out = clarray.asarray(signal), clarray.zeros((2, 64), "c8")
    clarray.compile(np.fft.fft, x)(x, out=out[1])
    assert_close(out, np.stack([0 * signal, np.fft.fft(signal)]))


def test_transforms_compile(with_vkfft):
    def smooth(image):
        return np.fft.irfft2(np.fft.rfft2(image) * 0.5) + np.fft.fft(image, axis=0).real

    operator = clarray.compile(smooth, clarray.zeros((16, 32), "f4"))
    images = sample((3, 16, 32), "f4")
    for image, x in zip(images, clarray.asarray(images)):
        with only_kernels():
            result = operator(x)
        assert_close(result, smooth(image))


def test_lines_do_not_spoil_each_other(with_vkfft):
    signal = sample((6, 8), "f4")
    signal[0, 3], signal[1, 3] = np.nan, 1e30
    x = clarray.asarray(signal)
    assert_close(np.fft.rfft(x)[2:], np.fft.rfft(signal[2:]))
    assert_close(np.fft.irfft(x[1:], 8)[1:], np.fft.irfft(signal[2:], 8))


def test_the_transform_of_protected_data_is_protected(with_vkfft, monkeypatch):
    x = clarray.asarray(sample((6, 8), "c8"))
    x.handle.storage.is_protected = True
    monkeypatch.setattr(x.device, "has_outside_memory", True)
    for result in (np.fft.fft(x), np.fft.fft(x[:, :5], 8), np.fft.irfft(x, 8)):
        with pytest.raises(ProtectedMemoryError):
            result.to_numpy()


def test_a_refused_transform_runs_in_numpy(with_vkfft, no_plans, monkeypatch):
    attempts = []

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise RuntimeError("VkFFT error 3002")

    monkeypatch.setattr(vkfft.backend(), "VkFFTApp", refuse)
    for _ in range(2):
        assert_runs_in_numpy(clarray.default_device())
    assert len(attempts) == 1


def test_a_wrong_plan_is_not_used(with_vkfft, no_plans, monkeypatch):
    monkeypatch.setattr(vkfft.backend().VkFFTApp, "fft", lambda plan, source, out: None)
    assert_runs_in_numpy(clarray.default_device())


def test_a_plan_that_overwrites_its_input_is_not_used(with_vkfft, no_plans, monkeypatch):
    original = vkfft.backend().VkFFTApp.ifft

    def ifft(plan, source, out):
        original(plan, source, out)
        original(plan, out, source)

    monkeypatch.setattr(vkfft.backend().VkFFTApp, "ifft", ifft)
    assert_runs_in_numpy(clarray.default_device())


def test_the_least_recently_used_plan_is_dropped(with_vkfft, no_plans, monkeypatch):
    monkeypatch.setattr(vkfft, "_MAX_PLANS", 2)
    signal = sample((6, 8), "c8")
    x = clarray.asarray(signal)
    results = [(n, np.fft.fft(x, n)) for n in (8, 4, 8, 5)]
    assert [lines.length for lines in vkfft._plans[x.device.queue]] == [8, 5]
    for n, result in results:
        assert_close(result, np.fft.fft(signal, n))


@pytest.mark.parametrize("dtype", ["f2", "f4", "i2", "c16"])
def test_a_cpu_shares_the_lines_among_its_cores(dtype):
    device = device_with(strict=True, min_kernel_size=None, as_gpu=False)
    if not device.shares_memory:
        pytest.skip("the device is not a CPU")
    signal = sample((3, 301, 160), dtype).transpose(0, 2, 1)
    x = clarray.asarray(signal, device=device)
    calls = ["fft(x, 200, 1)", "ifftn(x[::-1])", "irfft2(x, norm='ortho')", "hfft(x, 9, 0)"]
    calls += ["rfftn(x.real, (8, 300), (1, 2))", "ihfft(x.real.ravel(), norm='forward')"]
    for call in calls:
        got, want = (eval(f"np.fft.{call}", {"np": np, "x": each}) for each in (x, signal))
        assert_close(got, want)


@pytest.mark.parametrize("length", [2, 12, 20_000])
def test_the_ends_of_a_real_spectrum_are_real(with_vkfft, length):
    signal = np.random.default_rng(0).random((3, length), "f4")
    spectrum = np.fft.rfft(clarray.asarray(signal))
    assert_close(spectrum, np.fft.rfft(signal))
    assert not spectrum[:, [0, -1]].imag.any()
