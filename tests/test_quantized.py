"""Quantized dtypes: their codes, and that nothing but `.codes` ever shows them."""

import copy
import io
import itertools
import operator
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import assert_same, counting, only_kernels

import clarray

SCALES = [0.5, 0.25, 0.125, 1.0]
PER_TENSOR = [
    clarray.qasymm8(0.1, 7),
    clarray.qasymm8_signed(0.37, -3),
    clarray.qasymm16(0.003, 30001),
    clarray.qsymm8(0.25),
    clarray.qsymm16(1 / 3),
]
PER_CHANNEL = clarray.qsymm8_per_channel(SCALES, 1)
SHIFTED = clarray.qasymm8(0.25, 100)
VALUES = np.float32([[3, -1, 0, 2], [-2, 5, 1, -4], [6, 4, -3, 7]])  # Exact in the last two.


def onnx_run(operation, x, dtype):
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    scale = np.array(dtype.scale, np.float32)
    feeds = {"x": x, "s": scale, "z": np.full(scale.shape, dtype.zero_point, dtype.storage)}
    node = onnx.helper.make_node(operation, list(feeds), ["y"], axis=dtype.axis or 0)
    return ReferenceEvaluator(node).run(None, feeds)[0]


def requantized(values, dtype):
    scale, limits = dtype.scale_for(values.ndim), np.iinfo(dtype.storage)
    codes = np.clip(np.rint(values / scale) + dtype.zero_point, limits.min, limits.max)
    return (codes - dtype.zero_point) * scale


def ties_and_neighbours(dtype):
    """Every tie in the range and some beyond, in four columns."""
    reach = 2 ** (8 * dtype.itemsize) + 8
    halves = np.arange(-reach, reach, dtype=np.float32)[:, None] + np.float32([0.5, 0.5, 0.5, 0.5])
    ties = halves * dtype.scale_for(2)
    return np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])


@pytest.mark.parametrize(
    "dtype", [*PER_TENSOR, clarray.qsymm8_per_channel([0.1, 0.7, 3e-5, 2], 1)], ids=str
)
def test_codes_and_values_equal_onnx(kernel_device, dtype):
    data = ties_and_neighbours(dtype)
    x = clarray.asarray(data)
    with only_kernels() as work:
        q = x.astype(dtype)
    assert work.kernels_launched == 1
    codes = onnx_run("QuantizeLinear", data, dtype)
    assert_same(q.codes, codes)
    with only_kernels():
        values = q.dequantize()
    assert values.tobytes() == onnx_run("DequantizeLinear", codes, dtype).tobytes()
    assert_same(values.astype(dtype).codes, codes)


def test_rounding_away_from_zero(device):
    dtype = clarray.qasymm16(0.1, 30001, rounding="away")
    data = ties_and_neighbours(dtype)
    steps = (data / np.float32(0.1)).astype(np.float64)
    want = np.clip(np.trunc(steps + np.copysign(0.5, steps)) + 30001, 0, 65535)
    assert_same(clarray.asarray(data, dtype).codes, want.astype(np.uint16))
    few = clarray.asarray([0.5, -0.5, 2.5, 0.49999997], clarray.qsymm8(1, rounding="away"))
    assert few.codes.tolist() == [1, -1, 3, 0]


@pytest.mark.parametrize("dtype", PER_TENSOR, ids=str)
def test_saturation_and_nan(device, dtype):
    data = np.float32([[np.nan, np.inf, -np.inf, 3e38], [-3e38, 1e10, -0.0, 1e-45]])
    low, high, zero = np.iinfo(dtype.storage).min, np.iinfo(dtype.storage).max, dtype.zero_point
    want = [[zero, high, low, high], [low, high, zero, zero]]
    assert clarray.asarray(data, dtype).codes.tolist() == want


def test_bad_parameters():
    for scale in (0, -1, np.nan, np.inf, 1e-40, 1e39, "1", None, [1.0], 1j):
        with pytest.raises(ValueError, match="scale"):
            clarray.qasymm8(scale, 0)
    for zero_point in (-1, 256, 0.5, np.nan, np.inf, None, [0], 2**70):
        with pytest.raises(ValueError, match="zero point"):
            clarray.qasymm8(1, zero_point)
    for scales in (1.0, [1, 0], [[1]]):
        with pytest.raises(ValueError, match="scale"):
            clarray.qsymm8_per_channel(scales, 0)
    with pytest.raises(ValueError, match="rounding"):
        clarray.qsymm8(1, rounding="up")
    with pytest.raises(ValueError, match="4 scales"):
        clarray.empty((4, 3), PER_CHANNEL)


@pytest.mark.parametrize("dtype", [SHIFTED, PER_CHANNEL], ids=str)
def test_reading_and_writing_fuse(kernel_device, dtype):
    data = np.tile(VALUES, (1000, 1))
    q, x = clarray.asarray(data, dtype), clarray.asarray(data)
    with only_kernels() as reading:
        y = q * 2 + x
    with only_kernels() as updating:
        q += x
    with only_kernels() as writing:
        np.subtract(y, x, out=q)
    with only_kernels() as requantizing:
        wide = q.astype(clarray.qsymm16(0.125))
    for work in (reading, updating, writing, requantizing):
        assert work.kernels_launched == 1
    assert_same(y, data * 3)
    assert_same(wide.codes, (data * 16).astype(np.int16))


def test_writing_exposed_codes_stores_no_temporary(kernel_device):
    data = np.tile(VALUES, (10000, 1))
    q, x = clarray.zeros(data.shape, SHIFTED), clarray.asarray(data)
    assert q.handle.buffer is not None
    pool = type(kernel_device.queue.pool)
    with only_kernels() as work, mock.patch.object(pool, "allocate", side_effect=AssertionError):
        q[...] = x
    assert work.kernels_launched == 1
    assert_same(q.dequantize(), data)


READS = [
    "a + 1", "2 - a", "a * a", "-a", "abs(a)", "a ** 2", "a > 1", "a == None", "a != 'x'",
    "divmod(a, 2)[1]", "a @ a.T", "VALUES + a", "plain / 2 + a", "plain < a", "3 in a",
    "xp.maximum(a, 0)", "xp.add.reduce(a)", "xp.add.accumulate(a)", "xp.add.outer(a, a)",
    "a.sum()", "a.max(0)", "a.argmin()", "a.all()", "a.clip(0, 2)", "a.cumsum()", "a.nonzero()",
    "a.take([1, 2])", "a.conj()", "a.real", "a.imag", "a.astype(int)", "a.view()",
    "a.view(type(a))", "xp.where(a, a, 9)", "xp.concatenate([a, plain])", "xp.stack([a, a])",
    "xp.roll(a, 1)", "xp.sort(a)", "xp.median(a)", "xp.linalg.norm(a[0, :1])", "xp.array([a, a])",
    "xp.full((3, 4), a[0])", "xp.full_like(plain, a)", "xp.ones_like(a)", "xp.dot(a[0], a[1])",
    "a[1, 2]", "a[1]", "a[[2, 0]]", "a[a > 0]", "list(a)", "list(a.flat)", "a.flat[5]",
    "a.flat.copy()", "np.asarray(a.flat)", "a.flat == 5", "a.tolist()", "a.item(5)",
    "a.tobytes()", "float(a[1, 1, ...])", "int(a[1, 1, ...])", "bool(a[:1, 2:3])", "str(a)",
    "f'{a[1, 1, ...]:.2f}'", "np.asarray(a, float)", "np.from_dlpack(a, device='cpu')",
    "copy.deepcopy(a)", "operator.iadd(plain, a)", "operator.iadd(VALUES.copy(), a)",
    "(operator.setitem(plain, ..., a[::-1]), plain)[1]", "(xp.copyto(plain, a[0]), plain)[1]",
    "(operator.setitem(plain, [1, 0], a[:2]), plain)[1]", "xp.split(a, 2, 1)", "xp.rot90(a)",
]  # fmt: skip
WRITES = [
    "a[...] = 1.3", "a[1] = [1e9, -1e9, 0.3, 2]", "a[1, 2] = 0.7", "a[::-1] = a",
    "a[:, 0] = a[:, 1]",
    "a[[0, 2]] = 0.3", "a[a > 0] *= 1.1", "a[1:] += 0.3", "a *= a", "a **= 2", "a //= 2",
    "a @= np.eye(4, dtype='f')[::-1]", "a.fill(0.3)", "a.sort()", "a.put([1], 2.2)",
    "a.flat = 0.3", "a.flat[3] = 1.1", "a.real = 0.3", "a.T[1] = 0.3", "a.clip(0, 2.2, out=a)",
    "xp.add(plain, 0.3, a)", "xp.add(a, 0.3, out=a, where=VALUES > 0)", "xp.add.at(a, [0, 0], 0.3)",
    "xp.modf(plain / 3, out=(a, None))", "xp.sum(plain, 0, out=a[0])", "xp.cumsum(plain, 0, out=a)",
    "xp.copyto(a, plain / 3)", "xp.copyto(a, 0.3, where=VALUES > 0)",
    "xp.concatenate([plain[1:], plain[:1]], out=a)", "xp.fill_diagonal(a=a, val=0.3)",
    "xp.put_along_axis(arr=a, indices=np.array([[1]]), values=0.3, axis=0)",
    "xp.apply_along_axis(lambda row: row.sort() or 0, 1, a)", "xp.split(a, 2, 1)[1][...] = 0.3",
    "xp.rot90(a)[0] = 0.3", "xp.atleast_3d(a)[1] = 0.3", "xp.einsum('ii->i', a[:, 1:])[:] = 0.3",
]  # fmt: skip


def names(dtype=None, xp=np):
    """What the snippets see: NumPy's float32 arrays, or with a dtype clarray's."""
    a = VALUES.copy() if dtype is None else clarray.asarray(VALUES, dtype)
    plain = VALUES.copy() if dtype is None else clarray.asarray(VALUES)
    return {"a": a, "plain": plain, "xp": xp, "copy": copy, "operator": operator, **globals()}


def cases(snippets, device):
    """Both kinds of dtype, shared between the two kernel modes since each builds its own."""
    dtypes = [SHIFTED, PER_CHANNEL]
    return itertools.product(
        snippets, dtypes if device.min_kernel_size else [dtypes[device.settings.as_gpu]]
    )


def test_every_read_sees_values(device):
    for snippet, dtype in cases(READS, device):
        want = np.asarray(eval(snippet, names()))
        for xp in (np, clarray):
            got = np.asarray(eval(snippet, names(dtype, xp)))
            np.testing.assert_array_equal(got, want, err_msg=snippet, strict=True)


def test_every_write_quantizes(device):
    for snippet, dtype in cases(WRITES, device):
        exec(snippet, expected := names())
        for xp in (np, clarray):
            scope = names(dtype, xp)
            q = scope["a"]
            exec(snippet, scope)
            assert scope["a"] is q
            want = requantized(expected["a"], dtype)
            np.testing.assert_array_equal(q.to_numpy(), want, err_msg=snippet)


def test_writes_that_would_be_lost_raise(device):
    q = clarray.asarray(VALUES, SHIFTED)
    frozen = q[...]
    frozen.flags.writeable = False
    for snippet in (
        "np.asarray(q)[0] = 1", "np.asarray(q, copy=False)", "q.map()", "q.resize(2)",
        "q.byteswap(True)", "q[0, 0] = [1, 2]", "q[0] = [1, 2]", "frozen[0] = 1", "frozen += 1",
        "frozen.sort()", "frozen[[0]] = 1", "np.copyto(frozen, 1)", "np.rot90(frozen)[0] = 1",
        "np.lib.stride_tricks.sliding_window_view(q, 2, 1)[0] = 1",
    ):  # fmt: skip
        with pytest.raises(ValueError):
            exec(snippet, {"np": np, "q": q, "frozen": frozen})
    assert_same(q.dequantize(), VALUES)


def test_repr_shows_values_and_parameters(device):
    q = clarray.asarray([0.5, -1], SHIFTED)
    assert repr(q) == "array([ 0.5, -1. ], dtype=qasymm8(0.25, 100))"


@pytest.mark.parametrize(
    ("view", "scale", "axis"),
    [
        (lambda a: a[:, ::-2], (1.0, 0.25), 1),
        (lambda a: a[1], tuple(SCALES), 0),
        (lambda a: a[:, 2], 0.125, None),
        (lambda a: a[:, 2:3].T[...], (0.125,), 0),
        (lambda a: a.T, tuple(SCALES), 0),
        (lambda a: a[None, :, None], tuple(SCALES), 3),
        (lambda a: a.reshape(3, 1, 4, 1), tuple(SCALES), 2),
        (lambda a: a[:2].T.reshape(4, 1, 2, order="a"), tuple(SCALES), 0),
        (lambda a: a.diagonal(1), tuple(SCALES[1:]), 0),
        (lambda a: np.broadcast_to(a, (2, 3, 4)), tuple(SCALES), 2),
        (lambda a: np.fliplr(a), tuple(SCALES[::-1]), 1),
    ],
)
def test_scales_follow_views(device, view, scale, axis):
    q = clarray.asarray(VALUES, PER_CHANNEL)
    part = view(q)
    assert (part.dtype.scale, part.dtype.axis) == (scale, axis)
    assert np.shares_memory(part, q)
    assert_same(part.dequantize(), view(VALUES))


def test_mixing_channels_is_refused_by_name(device):
    q = clarray.asarray(VALUES, PER_CHANNEL)
    for name, args in [("reshape", (4, 3)), ("reshape", (3, 2, 2)), ("ravel", ()), ("flatten", ())]:
        with pytest.raises(ValueError, match=f"^{name} .* qsymm8_per_channel"):
            getattr(q, name)(*args)


def test_a_reshaped_copy_does_not_show_codes_as_its_base(device):
    flat = clarray.asarray(VALUES, SHIFTED).T.reshape(-1)
    assert flat.base is None
    assert_same(flat.dequantize(), VALUES.T.reshape(-1))


def test_calibration(device):
    data = np.float32([[-1, 0.5, np.nan, 0], [4.1, -np.inf, 2, 0]])
    assert clarray.calibrate(data, clarray.qasymm8) == clarray.qasymm8(
        (float(data[1, 0]) + 1) / 255, 50
    )
    assert clarray.calibrate([2, 255], "qasymm8_signed") == clarray.qasymm8_signed(1, -128)
    assert clarray.calibrate(np.int8([-128]), "qsymm8") == clarray.qsymm8(128 / 127)
    assert clarray.calibrate(np.zeros(3), "qasymm16") == clarray.qasymm16(1, 0)
    scales = [float(data[1, 0]) / 127, 0.5 / 127, 2 / 127, 1]
    per_channel = clarray.calibrate(data, "qsymm8_per_channel", axis=-1)
    assert per_channel == clarray.qsymm8_per_channel(scales, 1)
    outliers = np.r_[-1e6, np.arange(-49, 50), 1e6]
    assert clarray.calibrate(outliers, "qsymm16", percentile=98) == clarray.qsymm16(49 / 32767)
    assert clarray.calibrate(outliers, "qasymm8", percentile=99).scale == np.float32(98 / 255)
    each = clarray.calibrate([127, -254], "qsymm8_per_channel", axis=0, percentile=90)
    assert each.scale == (1, 2)


def test_calibration_refusals(device):
    for data, kind, options, message in [
        (VALUES, "int8", {}, "kind"),
        (VALUES, "qsymm8", {"axis": 0}, "axis"),
        (VALUES, "qsymm8_per_channel", {}, "axis"),
        (VALUES, "qsymm8", {"percentile": 0.99}, "percentile"),
        ([], "qsymm8", {}, "data"),
        ([1j], "qsymm8", {}, "data"),
    ]:
        with pytest.raises(ValueError, match=message):
            clarray.calibrate(data, kind, **options)


def saved(array):
    file = io.BytesIO()
    clarray.save_quantized(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    "dtype", [*PER_TENSOR, PER_CHANNEL, clarray.qsymm8(0.3, rounding="away")], ids=str
)
def test_pickles_and_files_keep_the_parameters(device, dtype, tmp_path):
    q = clarray.asarray(VALUES.astype(dtype.storage)).view(dtype).T
    with counting() as work:
        clarray.save_quantized(tmp_path / "weights", q)
        copies = clarray.load_quantized(tmp_path / "weights"), pickle.loads(pickle.dumps(q))
    assert work.fallbacks == 0
    for each in copies:
        assert each.dtype == q.dtype
        assert_same(each.codes, q.codes.to_numpy())


def test_a_file_of_the_first_version_still_loads(device):
    q = clarray.load_quantized(Path(__file__).parent / "data" / "quantized_v1.npz")
    assert q.dtype == clarray.qsymm8_per_channel(SCALES, 1, rounding="away")
    assert q.codes.tolist() == [[6, -4, 0, 2], [-4, 20, 8, -4], [12, 16, -24, 7]]


def test_damage_is_refused_or_harmless():
    codes = np.arange(9000).astype(np.uint8)
    good, refused = saved(clarray.asarray(codes).view(SHIFTED)), 0
    places = [*range(0, 500, 3), *range(9400, len(good), 3)]
    damaged = [good[:at] + bytes([good[at] ^ 0x41]) + good[at + 1 :] for at in places]
    for data in (*damaged, good.replace(b"(9000,)", b"(1000,)"), good[:-30], good[:100], b""):
        try:
            q = clarray.load_quantized(io.BytesIO(data))
        except ValueError:
            refused += 1
        else:
            assert (q.dtype, q.codes.tobytes()) == (SHIFTED, codes.tobytes())
    assert refused > len(damaged) // 2


@pytest.mark.parametrize(
    "change",
    [
        {"clarray_quantized": 2},
        {"clarray_quantized": None},
        {"kind": "qsymm4"},
        {"scale": [1.0, 2.0]},
        {"zero_point": 3},
        {"axis": 2},
        {"codes": VALUES},
        {"codes": np.array([print], object)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_foreign_files_are_refused(change, tmp_path):
    members = {**np.load(io.BytesIO(saved(clarray.asarray(VALUES, PER_CHANNEL)))), **change}
    np.savez(tmp_path / "other.npz", **{k: v for k, v in members.items() if v is not None})
    with pytest.raises(ValueError, match="not a readable quantized array"):
        clarray.load_quantized(tmp_path / "other.npz")
