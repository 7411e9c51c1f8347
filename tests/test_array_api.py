"""What the Array API standard adds to NumPy's names. Its own suite tests the rest."""

import numpy as np
import pytest
from helpers import assert_same

import clarray

info = clarray.__array_namespace_info__()
numpys = np.__array_namespace_info__()


@pytest.mark.parametrize("version", [None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"])
def test_every_array_names_clarray_as_its_namespace(version):
    x = clarray.ones(3)
    for each in (x, x[0], x.astype(clarray.qsymm8(0.5))):
        assert each.__array_namespace__(api_version=version) is clarray
    assert clarray.__array_api_version__ == "2025.12"


@pytest.mark.parametrize("version", ["2026.12", "", 2025.12])
def test_other_versions_are_refused(version):
    with pytest.raises(ValueError, match="Array API"):
        clarray.ones(3).__array_namespace__(api_version=version)


def test_capabilities_are_true():
    capabilities = info.capabilities()
    assert capabilities.pop("boolean indexing") is capabilities.pop("data-dependent shapes") is True
    most = capabilities.pop("max dimensions")
    assert not capabilities
    assert (clarray.ones((1,) * most) + 1).ndim == most
    with pytest.raises(ValueError, match="dimension"):
        clarray.ones((1,) * (most + 1))


def test_devices_include_the_default(device):
    assert info.default_device() is device
    assert info.devices() == (*clarray.devices(), device)


def test_each_device_is_listed_once_and_takes_arrays():
    assert info.devices() == tuple(clarray.devices())
    for device in info.devices():
        assert clarray.asarray([1, 2], device=device).device is device
        assert clarray.astype(clarray.ones(2), "f4", device=device).device is device


@pytest.mark.parametrize("kind", [None, "bool", "integral", "numeric", ("bool", "real floating")])
def test_dtypes_are_numpys(kind):
    assert info.dtypes(kind=kind, device=info.default_device()) == numpys.dtypes(kind=kind)


def test_default_dtypes_are_those_of_new_arrays(device):
    x = clarray.asarray([1.5, 0.5])
    assert info.default_dtypes(device=device) == {
        "real floating": x.dtype,
        "complex floating": clarray.asarray(1j).dtype,
        "integral": clarray.asarray(1).dtype,
        "indexing": clarray.argmax(x).dtype,
    }


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="kind"):
        info.dtypes(kind="text")
    with pytest.raises(TypeError, match="device"):
        info.dtypes(device=1.5)
    with pytest.raises(clarray.NoDeviceError):
        info.default_dtypes(device="no such device")


def test_code_written_for_the_standard_runs(device):
    def centred(x):
        xp = x.__array_namespace__()
        columns = xp.permute_dims(xp.astype(x, xp.float32), (1, 0))
        return xp.concat([columns, xp.pow(columns, 2)]) - xp.max(columns, axis=0, keepdims=True)

    data = np.arange(6).reshape(2, 3)
    assert_same(centred(clarray.asarray(data)), centred(data))


def test_sorting_in_descending_order_is_stable_with_nan_last(device):
    x = clarray.asarray([1, np.nan, 3, 1])
    assert_same(clarray.sort(x, descending=True), [3, 1, 1, np.nan])
    assert_same(clarray.argsort(x, descending=True, stable=True), [2, 0, 3, 1])
    assert_same(clarray.sort([-128, 5, 0], descending=True), [5, 0, -128])
    assert_same(clarray.sort([-128, 5, 0], descending=False), [-128, 0, 5])


def test_frequencies_take_a_dtype(device):
    assert_same(clarray.fft.fftfreq(5, dtype="f4"), np.fft.fftfreq(5).astype("f4"))
    assert_same(clarray.fft.rfftfreq(5, dtype="f4"), np.fft.rfftfreq(5).astype("f4"))


def test_eye_takes_any_diagonal(device):
    assert_same(clarray.eye(3, k=2**40), np.zeros((3, 3)))


def test_limits_take_an_array():
    assert clarray.finfo(clarray.ones(2, np.complex64)).eps == 2.0**-23
    assert clarray.iinfo(clarray.ones(2, np.int8)).max == 127
