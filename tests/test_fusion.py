"""How many kernels and builds the key patterns take, and how much memory."""

import numpy as np
import pytest
from helpers import assert_same, counting, empty_the_pool, only_kernels, sample

import clarray


def floats(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, "f4") + np.float32(0.5)


def run(program, *inputs, rtol=0.0, atol=0.0):
    """Check a program against NumPy, and return the work that it took."""
    arrays = [clarray.asarray(each) for each in inputs]
    with only_kernels() as work:
        results = program(clarray, *arrays)
    for got, want in zip(results, program(np, *(each.copy() for each in inputs)), strict=True):
        assert_same(got, want, rtol, atol)
    return work


def test_a_chain_with_two_results_is_one_kernel_and_allocates_only_those(kernel_device):
    def program(xp, spot, strike):
        d = xp.log(spot / strike) / xp.sqrt(strike)
        call = spot * xp.tanh(d) + strike * xp.exp(-d)
        return call, call + spot

    inputs = [clarray.asarray(floats(4096, seed=seed)) for seed in (0, 1)]
    empty_the_pool(kernel_device)
    with only_kernels() as work:
        results = program(clarray, *inputs)
    assert work.kernels_launched == 1
    assert (work.bytes_in_use, work.bytes_pooled) == (2 * results[0].nbytes, 0)
    assert_same(results[1], program(np, floats(4096), floats(4096, seed=1))[1], rtol=1e-5)


@pytest.mark.parametrize("shape", [(50, 1000), (7, 30, 77), (300, 10), (100, 3)])
def test_softmax_is_one_kernel(kernel_device, shape):
    def program(xp, x):
        e = xp.exp(x - x.max(axis=-1, keepdims=True))
        return [e / e.sum(axis=-1, keepdims=True)]

    assert run(program, floats(*shape), rtol=1e-5).kernels_launched == 1


def test_layer_norm_is_one_kernel(kernel_device):
    def program(xp, x, gain):
        centred = x - x.mean(axis=-1, keepdims=True)
        return [centred / xp.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * gain]

    assert run(program, floats(40, 768), floats(768), atol=1e-5).kernels_launched == 1


def test_statistics_of_one_array_share_a_kernel(kernel_device):
    def program(xp, x):
        return x.min(axis=1), x.max(axis=1), x.argmax(axis=1), (x * x).sum(axis=1)

    assert run(program, sample((60, 200), "i4")).kernels_launched == 1


def test_a_kept_map_and_its_sum_share_a_kernel(kernel_device):
    def program(xp, x):
        y = x * 3
        return y, y.sum(axis=1)

    assert run(program, sample((60, 200), "i4")).kernels_launched == 1


def test_a_short_axis_is_reduced_without_the_broadcast_temporary(kernel_device):
    def program(xp, points, centres):
        distance = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1)
        return distance.argmin(axis=1), distance.min(axis=1)

    empty_the_pool(kernel_device)
    work = run(program, sample((1024, 3), "f8"), sample((32, 3), "f8", 1))
    assert work.kernels_launched == 1
    assert (work.bytes_in_use, work.bytes_pooled) == (2 * 1024 * 8, 0)


def test_all_pairs_need_no_square_temporary(kernel_device):
    def program(xp, position):
        delta = position[None, :, :] - position[:, None, :]
        return [(delta * (delta * delta).sum(axis=-1)[:, :, None]).sum(axis=1)]

    empty_the_pool(kernel_device)
    work = run(program, sample((500, 3), "i4"))
    assert work.kernels_launched <= 2
    assert work.bytes_in_use + work.bytes_pooled < 500 * 500


def test_cheap_values_are_recomputed_through_rolls(kernel_device):
    def program(xp, board):
        for _ in range(3):
            rows = board + xp.roll(board, 1, 0) + xp.roll(board, -1, 0)
            near = rows + xp.roll(rows, 1, 1) + xp.roll(rows, -1, 1) - board
            board = ((near == 3) | ((board == 1) & (near == 2))).astype("u1")
        return [board]

    assert run(program, sample((45, 70), "?").astype("u1")).kernels_launched == 3


def test_a_layout_change_fuses_with_arithmetic_and_casts(kernel_device):
    def program(xp, frames, mean):
        return [(frames.astype("f4") / 255 - mean).transpose(0, 3, 1, 2).astype("f2").reshape(-1)]

    assert run(program, sample((2, 12, 20, 3), "u1"), floats(3)).kernels_launched == 1


def test_a_costly_value_is_stored_rather_than_recomputed_for_each_row(kernel_device):
    work = run(lambda xp, x, w: [x * xp.exp(xp.sin(w))], floats(99, 40), floats(40), rtol=1e-5)
    assert work.kernels_launched == 2


@pytest.mark.parametrize("key", [np.s_[...], np.s_[2:-2, 1::2]], ids=["whole", "part"])
def test_an_update_in_place_is_one_kernel_with_no_new_memory(kernel_device, key):
    data = sample((64, 64), "i4")
    x, y = clarray.asarray(data), clarray.asarray(data + 1)
    empty_the_pool(kernel_device)
    with only_kernels() as work:
        x[key] += x[key] * y[key] - 2
    assert (work.kernels_launched, work.bytes_in_use, work.bytes_pooled) == (1, 0, 0)
    data[key] += data[key] * (data + 1)[key] - 2
    assert_same(x, data)


def test_a_stencil_alternates_between_two_buffers(kernel_device):
    def program(xp, u):
        for _ in range(6):
            u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        return [u]

    empty_the_pool(kernel_device)
    work = run(program, floats(64, 64))
    assert work.bytes_in_use + work.bytes_pooled == 64 * 64 * 4
    assert work.kernels_built <= 3


def test_work_that_nothing_can_see_is_dropped(kernel_device):
    x = clarray.asarray(floats(100))
    with counting() as work:
        clarray.exp(x).sum()
    assert (work.kernels_launched, work.host_ops) == (0, 0)


def test_changing_lengths_offsets_and_scalars_build_a_handful_of_kernels(kernel_device):
    data = sample(5000, "i4")
    x = clarray.asarray(data)
    with only_kernels() as work:
        for k in range(1000):
            part = np.s_[k : 4 * k + 20]
            assert_same(x[part] * k + (k + 1), data[part] * k + (k + 1))
    assert work.kernels_launched == 1000
    assert work.kernels_built <= 4


def test_a_long_loop_is_cut_at_the_same_place_each_time(kernel_device):
    def program(xp, a, b):
        for step in range(700):
            a = (a * 3 + b) ^ step
            b = (b - (a >> 2)) | (a & 5)
        return a, b

    work = run(program, sample(64, "u4"), sample(64, "u4", 1))
    assert work.kernels_launched > 10
    assert work.kernels_built <= 4


def test_a_long_tape_is_not_cut_inside_a_huge_broadcast(kernel_device):
    row = clarray.asarray(np.arange(1 << 20))
    with only_kernels():
        for _ in range(254):
            row += 1
        table = row[:, None] + row  # Far too large to store.
        for _ in range(300):
            table += 1
        corner = table[:2, 0] + 0
        del table
    assert corner.tolist() == [808, 809]


def test_a_recomputed_value_equals_its_own_maximum(kernel_device):
    x = clarray.asarray(floats(100_003))
    with only_kernels():
        found = (clarray.exp(x) == clarray.exp(x).max()).any()
    assert found


def test_small_arrays_run_in_numpy_at_once(device):
    with counting() as work:
        y = clarray.sin(clarray.asarray(floats(10))) + 1
    is_small = device.min_kernel_size > 10
    assert (work.host_ops, work.kernels_launched) == ((2, 0) if is_small else (0, 1))
    assert_same(y, np.sin(floats(10)) + 1, rtol=1e-6)


def test_small_operands_of_large_work_go_through_kernels(device):
    work = run(lambda xp, a, b: [a[:, None] * b], sample(300, "i4"), sample(200, "i4"))
    assert work.kernels_launched == 1


def test_an_update_beside_a_long_sum_is_made_in_place(kernel_device):
    data = sample(300_000, "i4")
    x = clarray.asarray(data)
    empty_the_pool(kernel_device)
    with only_kernels() as work:
        x += 1
        total = (x * x).sum()
    assert work.kernels_launched == 2 and work.bytes_in_use + work.bytes_pooled < data.nbytes // 4
    assert_same(x, data + 1)
    assert_same(total, ((data + 1) ** 2).sum())
