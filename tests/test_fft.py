"""clarray.fft."""

import numpy as np
from compositions import check_composition, check_on_device
from conftest import device_with
from helpers import assert_same, counting, sample
from parity import cases

import clarray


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


def test_transforms_are_not_fallbacks():
    signal = sample(16, "f4")
    x = clarray.asarray(signal, device=device_with(strict=True, min_kernel_size=0))
    with counting() as work:
        spectrum = np.fft.rfft(x)
    assert (work.host_ops, work.fallbacks) == (1, 0)
    assert_same(spectrum, np.fft.rfft(signal))
