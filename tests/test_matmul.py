"""The matrix product: its tiles, its spans, its vectors, and the ways to reach them."""

import numpy as np
import pytest
from helpers import DTYPES, assert_same, counting, empty_the_pool, only_kernels, sample

import clarray
from clarray._codegen import product_operands, product_tiles, products, tunable
from clarray._codegen.handwritten import Builder
from clarray._core import calls
from clarray._layout import dense
from clarray._target import Target, Tuning
from clarray._tuner.stopwatch import Stopwatch

FLOATS = ["f2", "f4", "f8"]
VIEWS = {
    "plain": lambda x: x[..., :72, :72],
    "transposed": lambda x: x[..., :72, :72].mT,
    "shifted": lambda x: x[..., 1:73, 3:75],
    "reversed": lambda x: x[..., 71::-1, :72],
    "strided": lambda x: x[..., :144:2, 143::-2],
    "repeated": lambda x: np.broadcast_to(x[..., :1, :72], (*x.shape[:-2], 72, 72)),
}


def exact_product(a, b):
    """For `sample`s, whose sums are exact in float32. NumPy is slow in float16."""
    return (a.astype("f4") @ b.astype("f4")).astype("f2") if a.dtype == "f2" else a @ b


def check(a, b, view_a=lambda x: x, view_b=lambda x: x):
    """Gives the number of kernels that it took."""
    x, y = view_a(clarray.asarray(a)), view_b(clarray.asarray(b))
    with only_kernels() as work:
        product = x @ y
    assert_same(product, exact_product(view_a(a), view_b(b)))
    assert product.flags.c_contiguous
    return work.kernels_launched


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(gpu_kernels, dtype):
    a, b = sample((37, 45), dtype), sample((45, 50), dtype, 1)
    if dtype.kind == "b":  # Or every result would be true.
        a &= sample(a.shape, "u1", 2) == 0
        b &= sample(b.shape, "u1", 3) == 0
    check(a, b)
    check(a, b[:, 0].copy())


@pytest.mark.parametrize("dtype", [*FLOATS, "c8"])
def test_every_tile(gpu_kernels, dtype):
    target = gpu_kernels.target
    tiles = product_tiles.candidates(np.dtype(dtype), target)
    assert tiles
    for tile in tiles:
        # One whole tile, three at the edges, and more stages than the ring holds.
        terms = tile.depth * (tile.stages + 1) + 3
        a = sample((tile.rows + 5, terms), dtype)
        b = sample((terms, tile.columns + 8), dtype, 1)
        x, y = clarray.asarray(a).handle, clarray.asarray(b).handle
        procedure = products.matmul(x.layout, y.layout, target, tile)
        with only_kernels():
            result = calls.call(procedure, (x, y), dense(a.dtype, (len(a), b.shape[1])))
        assert_same(clarray.ClArray._wrap(result), exact_product(a, b))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("view", VIEWS)
def test_views(gpu_kernels, dtype, view):
    a, b = sample((144, 144), dtype), sample((144, 144), dtype, 1)
    check(a, b, VIEWS[view], VIEWS[view])
    check(a, b, VIEWS[view], lambda x: VIEWS[view](x)[0])
    check(a, b, lambda x: VIEWS[view](x)[:, 1], VIEWS[view])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 20, 30), (3, 30, 17)),
        ((3, 20, 30), (30, 17)),
        ((20, 30), (2, 3, 30, 17)),
        ((2, 1, 3, 20, 30), (4, 1, 30, 17)),
        ((5, 1, 40), (40, 33)),
        ((33, 40), (5, 40, 1)),
        ((2, 3, 33, 80), (2, 1, 80, 1)),
        ((80,), (3, 80, 33)),
        ((300, 1, 40), (40,)),
        ((50, 3, 3), (50, 3, 3)),
        ((50, 2), (2, 60)),
        ((500,), (500,)),
    ],
    ids=str,
)
def test_batches_broadcast(gpu_kernels, shapes, dtype):
    check(sample(shapes[0], dtype), sample(shapes[1], dtype, 1))


def test_strided_batches_broadcast(gpu_kernels):
    a, b = sample((3, 1, 144, 144), "f4"), sample((2, 144, 144), "f4", 1)
    check(a, b, lambda x: VIEWS["strided"](x)[::-1], VIEWS["strided"])


@pytest.mark.parametrize("dtype", ["f2", "f4", "c16"])
@pytest.mark.parametrize("shapes", [((9, 5001), (5001, 10)), ((40_000,), (40_000, 3))], ids=str)
def test_a_long_sum_is_shared_among_groups(gpu_kernels, shapes, dtype):
    assert check(sample(shapes[0], dtype), sample(shapes[1], dtype, 1)) >= 2


@pytest.mark.parametrize("dtype", FLOATS)
def test_sums_have_the_full_precision_and_the_same_bits_each_time(gpu_kernels, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.random((24, 2000)).astype(dtype), rng.random((2000, 40)).astype(dtype)
    x, y = clarray.asarray(a), clarray.asarray(b)
    with only_kernels():
        first, second = x @ y, x @ y
    assert_same(second, first.to_numpy())
    # Halves are summed in float32 and rounded once. TF32 would be off by more than this.
    tolerance = {"f2": 5e-4, "f4": 3e-6, "f8": 1e-14}[dtype]
    np.testing.assert_allclose(first.to_numpy(), a.astype("g") @ b.astype("g"), rtol=tolerance)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nothing_beside_a_view_gets_into_its_sums(gpu_kernels, dtype):
    a = np.full((48, 48), np.nan, dtype)
    a[:37, :37] = sample((37, 37), dtype)
    a[5, 36] = np.inf
    for view in (lambda x: x[:37, :37], lambda x: x[:37, :37].T):
        check(a, a, lambda x: x[:37, :37], view)
        check(a, a, view, lambda x: x[0, :37])


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("view", ["plain", "transposed", "shifted"])
def test_a_complex_product_as_a_real_one(gpu_kernels, dtype, view):
    a, b = sample((2, 1, 80, 80), dtype), sample((3, 80, 80), dtype, 1)
    x, y = (VIEWS[view](clarray.asarray(each)).handle for each in (a, b))
    builder = Builder(gpu_kernels.target, 2)
    real = product_operands.in_real_numbers(
        builder, product_operands.simplified(x.layout, y.layout)
    )
    tile = product_tiles.candidates(real.dtype, builder.target)[0]
    products._multiply_in_tiles(builder, real, tile)
    with only_kernels():
        result = calls.call(builder.finish("real"), (x, y), dense(a.dtype, (2, 3, 72, 72)))
    assert_same(clarray.ClArray._wrap(result), VIEWS[view](a) @ VIEWS[view](b))


def test_a_matrix_that_only_meets_a_vector_is_never_stored(gpu_kernels):
    a, v = sample(600, "f4"), sample(600, "f4", 1)
    x, w = clarray.asarray(a), clarray.asarray(v)
    empty_the_pool(gpu_kernels)
    with only_kernels() as work:
        result = abs(x[:, None] - x) @ w
    assert work.bytes_in_use + work.bytes_pooled < 600 * 600
    assert_same(result, abs(a[:, None] - a) @ v)


def test_the_tuner_can_choose_the_tile(gpu_kernels):
    layout, target = dense(np.dtype("f4"), (301, 301)), gpu_kernels.target
    untuned = products.matmul(layout, layout, target)
    (job,) = (
        job for job in tunable.jobs_for(target) if job.title == "matmul on 301x301x301 float32"
    )
    assert job.build({}).kernels == untuned.kernels
    choice = {"tile": job.options["tile"][0]}
    tuning = Tuning({job.kernel: {job.size_class: choice}})
    tuned = products.matmul(layout, layout, target._replace(tuning=tuning))
    assert tuned.kernels == job.build(choice).kernels != untuned.kernels
    with only_kernels():
        Stopwatch(job, gpu_kernels).time(job.build(choice))


def test_a_loop_over_slices_builds_few_kernels(gpu_kernels):
    a = sample((60, 41), "f4")
    x = clarray.asarray(a)
    with only_kernels() as work:
        results = [x[n : n + 20] @ x[n : n + 20].T for n in range(40)]
    assert work.kernels_built <= 1
    assert_same(results[-1], a[39:59] @ a[39:59].T)


@pytest.mark.parametrize("limit", [1, 32, 64, 128, 256])
@pytest.mark.parametrize("capability", [0, 75, 80, 90])
def test_tiles_fit_the_devices_groups(limit, capability):
    target = Target(True, group_size=limit, local_bytes=128 * limit, capability=capability)
    for dtype in DTYPES:
        layout = dense(dtype, (500, 500))
        assert products.pays(layout, layout, target) or limit < 256
        if products.pays(layout, layout, target):
            kernels = products.matmul(layout, layout, target).kernels
            assert all(kernel.group <= limit for kernel in kernels)


def test_host_operands_are_read_at_the_call(device):
    a, b = sample((300, 200), "f4"), sample((200, 30), "i2", 1)
    x, y, want = clarray.asarray(a), clarray.asarray(b), a @ b
    results = [x @ b, a @ y, x @ b.tolist()]
    with clarray.fused():
        results += [x @ b, a @ y]
        a[:], b[:] = 0, 0
    for result in results:
        assert_same(result.astype("f4"), want)


def test_a_cpu_does_not_copy_a_large_ndarray(device):
    if not device.shares_memory:
        pytest.skip("the device has memory of its own")
    a, v = sample((300, 200), "f4"), clarray.asarray(sample(200, "f4"))
    with counting() as work:
        product = a @ v
    assert (work.bytes_to_device, work.kernels_launched, work.host_ops) == (0, 0, 1)
    assert_same(product, a @ v.to_numpy())


def test_small_operands_with_a_large_product_use_the_device(device):
    a = sample((400, 2), "i4")
    x = clarray.asarray(a)
    with only_kernels():
        product = x @ x.T
    assert_same(product, a @ a.T)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
@pytest.mark.parametrize(
    "shapes", [((90, 6, 6), (90, 6, 6)), ((7, 7), (2, 45, 7, 7)), ((90, 2, 40), (90, 40, 3))]
)
def test_a_stack_of_brief_products_is_not_for_blas(kernel_device, shapes, dtype):
    assert check(*(sample(shape, dtype, seed) for seed, shape in enumerate(shapes))) >= 1
