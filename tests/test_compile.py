"""Compiled operators: binding, numbers, aliasing, constants and memory."""

import math
import threading

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting, empty_the_pool, sample

import clarray


def arrays(*shapes, dtype="f4"):
    data = [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    return data, [clarray.asarray(each) for each in data]


def centred(x, y):
    total = x * y + 1
    return total - total.max(axis=1, keepdims=True)


def test_traces_once_and_results_survive_later_calls(device):
    traces = []
    (a, b), (x, y) = arrays((40, 50), (40, 50))
    op = clarray.compile(lambda p, q: traces.append(1) or centred(p, q), x, y)
    with counting() as work:
        first, second, third = op(x, y), op(y, y), op(a, a)
    assert_same(first, centred(a, b))
    assert_same(second, centred(b, b))
    assert_same(third, centred(a, a))
    assert (len(traces), work.kernels_launched, work.host_ops) == (1, 3, 0)
    assert len(op.kernels) == 1 and "__kernel" in op.kernels[0] and op.aux_bytes == 0


def test_compiling_and_validating_run_nothing(device):
    _, (x, y) = arrays((4, 5), (4, 5))
    with counting() as work:
        assert clarray.compile(centred, x, y).validate(y, x)
    assert (work.kernels_launched, work.kernels_built) == (0, 0)


def test_validate_gives_the_reason_that_a_call_raises(device):
    _, (x, y) = arrays((4, 5), (4, 5))
    op = clarray.compile(lambda x, y, gain: np.add(x, y * gain, out=x), x, y, 2.0)
    elsewhere = y.to_device(device_with(min_kernel_size=7))
    for args, out, reason in [
        ((x, y), None, "takes 3 arguments, not 2"),
        ((x, y[:2], 1.0), None, r"argument y has shape \(2, 5\)"),
        ((x, y.astype("f8"), 1.0), None, "argument y has dtype float64"),
        ((x, 3, 1.0), None, "must be a ClArray or an ndarray, not int"),
        ((x, [y], 1.0), None, "just as the examples were"),
        ((x, y, y), None, "argument gain is an array"),
        ((x, elsewhere, 1.0), None, "argument y is on"),
        ((x.to_numpy(), y, 1.0), None, "writes to argument x"),
        ((np.broadcast_to(x, (4, 5)), y, 1.0), None, "writes to argument x"),
        ((x, y, 1.0), y[:2], "out has shape"),
        ((x, y, 1.0), y.to_numpy(), "out must be a writable ClArray"),
        ((x, y, 1.0), (x, y), "out has 2"),
    ]:
        verdict = op.validate(*args, out=out)
        assert not verdict
        with pytest.raises(ValueError, match=reason) as raised:
            op(*args, out=out)
        assert str(raised.value) == verdict.reason


def relax(u, weight):
    u[1:-1] += weight * (u[2:] + u[:-2])
    u *= 2
    return u, u[1], u.sum()


VIEWS = {
    "whole": lambda a: a[0],
    "aligned": lambda a: a[2],
    "unaligned": lambda a: a.reshape(-1)[3 : 3 + 32 * 32].reshape(32, 32),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_updates_in_place_and_returns_views(device, view):
    (a,), (x,) = arrays((3, 32, 32))
    op = clarray.compile(relax, x[0], 1.0)
    given = view(x)
    same, row, total = op(given, 3.0)
    _, its_row, its_total = relax(view(a), 3.0)
    assert same is given and row.base is x and total.is_scalar
    row += 1
    its_row += 1
    assert_same(x, a)
    assert_same(total, its_total)


@pytest.mark.parametrize("view", [np.transpose, np.flip, lambda a: a[:, ::-1]])
def test_takes_other_strides_than_the_examples(device, view):
    def step(x, y):
        x += y @ y
        return np.cumsum(x, axis=1)

    (a, b), (x, y) = arrays((24, 24), (24, 24))
    for op in (clarray.compile(step, x, y), clarray.compile(step, view(x), view(y))):
        assert_same(op(view(x), y), step(view(a), b))
        assert_same(op(x, view(y)), step(a, view(b)))
    assert_same(x, a)


def test_strides_decide_what_is_a_view_as_in_numpy(device):
    def poke(x):
        x.reshape(-1)[0] += 9
        return x[1], x.ravel("K") + 0

    (a,), (x,) = arrays((8, 8))
    op = clarray.compile(poke, x)
    for view in (np.transpose, lambda a: a[...]):
        for got, want in zip(op(view(x)), poke(view(a))):
            assert_same(got, want)
    assert_same(x, a)
    assert_same(clarray.compile(lambda x: x[1], x)(a.T), a.T[1])
    assert_same(clarray.compile(lambda x: x + 0, np.broadcast_to(x[0], (8, 8)))(a), a)


@pytest.mark.parametrize("side", [4, 200])
def test_what_could_not_be_done_again_is_refused(device, side):
    (a,), (x,) = arrays((side, side))
    state = {"total": x + 0}
    for function in (
        lambda y: y * np.linalg.pinv(x),
        lambda y: y * x.item(0),
        lambda y: x.T.flat.__setitem__(0, 5),
        lambda y: state.update(total=state["total"] + y),
        lambda y: state.setdefault("sum", np.zeros_like(y)).__iadd__(y),
    ):
        with pytest.raises(clarray.TraceError):
            clarray.compile(function, x)
    with pytest.raises(TypeError, match="type set"):
        clarray.compile(lambda x, options: x, x, set())
    x = clarray.asarray(a)
    op = clarray.compile(lambda: np.fill_diagonal(x, 3))
    assert_same(x, a)
    op()
    np.fill_diagonal(a, 3)
    assert_same(x, a)


def test_arguments_may_alias_in_new_ways(device):
    def mix(x, y):
        x += y
        x *= y
        return x - y

    (a, b), (x, y) = arrays(130, 128, dtype="i4")
    for op in (clarray.compile(mix, x[:128], y), clarray.compile(mix, y, y)):
        assert_same(op(y, y), mix(b, b))
        assert_same(op(x[2:], x[:-2]), mix(a[2:], a[:-2]))
        assert_same(op(x[:128], y), mix(a[:128], b))
        assert_same(op(y, y[::-1]), mix(b, b[::-1]))
    assert_same(x, a)
    assert_same(y, b)


def test_out_may_be_a_view_or_an_argument(device):
    (a, b), (x, y) = arrays((32, 32), (3, 32, 32))
    op = clarray.compile(lambda x: (x.T + 1, x * 2), x)
    outs = y[0].T, y[1]
    assert all(got is out for got, out in zip(op(x, out=outs), outs))
    b[0], b[1] = a + 1, a * 2
    op(x, out=(x, y[2, ::-1]))
    b[2, ::-1], a = a * 2, a.T + 1
    assert_same(x, a)
    assert_same(y, b)


def test_allocates_nothing_with_out_after_prepare(device, monkeypatch):
    def layers(x, state):
        state += x
        return np.sort(x @ x, axis=1) @ state

    (a, b), (x, state) = arrays((200, 200), (200, 200))
    op, out = clarray.compile(layers, x, state), clarray.zeros_like(x)
    op.prepare()
    clarray.synchronize()
    monkeypatch.setattr(device.queue.pool, "allocate", None)
    with counting() as work:
        assert op(x, state, out=out) is out
    monkeypatch.undo()
    assert op.aux_bytes >= a.nbytes and work.kernels_built == 0
    assert_same(out, layers(a, b))


def test_numbers_change_with_no_new_trace(device):
    traces = []

    def blend(x, y, alpha, shift):
        traces.append(1)
        z = np.clip(alpha * x + (1 - alpha) * y, -alpha, np.float32(2) * alpha)
        z[0] = shift + 1
        z[z < -2] = alpha
        return np.where(z > alpha, z, alpha) * np.full_like(z, shift), np.sqrt(alpha * alpha)

    (a, b), (x, y) = arrays((9, 9), (9, 9))
    op = clarray.compile(blend, x, y, 0.5, 1)
    got = [op(x, y, *numbers) for numbers in [(0.25, 3), (4.0, -2)]]
    assert len(traces) == 1
    for (array, number), numbers in zip(got, [(0.25, 3), (4.0, -2)]):
        assert_same(array, blend(a, b, *numbers)[0])
        assert number == numbers[0]


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x, n: x + 1 if n > 0 else x - 1, [1, 2, -1, 3]),
        (lambda x, n: x[:n].sum(axis=n % 2), [2, 3, 2]),
        (lambda x, n: x * math.sqrt(n), [4, 9, 16.0]),
        (lambda x, n: x * n, [2, 2.5, True, 1j, np.int16(300)]),
        (lambda x, n: x**n, [3, 2, 1, 0]),
        (lambda x, n: x < n, [3, 1000, -5]),
        (lambda x, n: np.round(x / 8, n), [1, 2]),
        (lambda x, n: x.sum(keepdims=n is True, dtype=None if n is None else "i4"), [True, None]),
    ],
)
def test_numbers_that_steer_the_function(device, function, values):
    (a,), (x,) = arrays((4, 5), dtype="u1")
    op = clarray.compile(function, x, values[0])
    for value in values:
        assert_same(op(x, value), function(a, value))


def test_a_number_that_does_not_fit_raises_as_in_numpy(device):
    _, (x,) = arrays(5, dtype="u1")
    with pytest.raises(OverflowError):
        clarray.compile(lambda x, n: x + n, x, 1)(x, 300)


@pytest.mark.parametrize("read", [float, bool, repr, np.asarray, np.flatnonzero, np.linalg.pinv])
def test_reading_a_traced_value_names_the_line(device, read):
    def peek(x):
        return read(x.sum(keepdims=read is np.linalg.pinv))

    (a,), (x,) = arrays((4, 4))
    with pytest.raises(clarray.TraceError, match=r"test_compile.py:\d+: return read\(x.sum"):
        clarray.compile(peek, x)
    assert_same(x + 1, a + 1)


def test_what_a_trace_leaves_behind_raises(device):
    leaked = []
    clarray.compile(lambda x: leaked.append(x + 1), np.ones(3))
    with pytest.raises(RuntimeError, match="being compiled"):
        leaked[0].to_numpy()


@pytest.mark.parametrize("generator", [clarray.random.fast_rng, clarray.random.default_rng])
def test_random_draws_are_refused_and_not_repeated(device, generator):
    with pytest.raises(clarray.TraceError, match="random"):
        clarray.compile(lambda x: x + generator(0).random(3), np.ones(3))


def test_work_on_constants_is_done_once(device):
    def layer(x, w):
        return x * np.sort(w * 2, axis=0).T + np.zeros_like(x)

    (a, b, c), (x, w, other) = arrays((30, 20), (20, 30), (20, 30))
    op = clarray.compile(layer, x, w, constants="w")
    w += 1
    op.prepare()
    with counting() as work:
        first = op(x, w)
    assert (work.kernels_launched, work.host_ops) == (1, 0)
    assert_same(first, layer(a, b + 1))
    assert_same(op(x, other), layer(a, c))
    other[0] = c[0] = 7
    op.prepare()
    assert_same(op(x, other), layer(a, c))
    with pytest.raises(clarray.TraceError, match="argument 0 is declared constant"):
        clarray.compile(lambda *a: a[0].fill(1), x, constants=[0])
    with pytest.raises(ValueError, match="the arguments are x, w"):
        clarray.compile(layer, x, w, constants="weights")


def test_a_constant_is_read_as_it_was_at_that_point(device):
    def late(x, w):
        scale = w * 2
        first = x * scale
        scale += 1
        total = clarray.asarray([1, 2, 3], "f4")
        total += first
        return total, scale

    (a, b), (x, w) = arrays(3, 3)
    op = clarray.compile(late, x, w, constants=1)
    for _ in range(2):
        total, scale = op(x, w)
        assert_same(total, np.float32([1, 2, 3]) + a * b * 2)
        assert_same(scale, b * 2 + 1)
        scale += 5


@pytest.mark.parametrize("length", [4, 50_000])
def test_arrays_from_outside_are_read_and_written_at_each_call(device, length):
    (a, b, c), (x, gain, total) = arrays(length, length, length)

    def accumulate(x):
        total[1:] += (x * (gain * gain[0]))[1:]

    op = clarray.compile(accumulate, x)
    del accumulate
    op(x)
    gain += 1
    op(x)
    c[1:] += (a * b * b[0] + a * (b + 1) * (b[0] + 1))[1:]
    assert_same(total, c)


def test_nested_arguments_and_results(device):
    (a, b), (x, y) = arrays(6, 6)
    op = clarray.compile(lambda p: {"sum": p["x"] + p["y"][0], "tag": "t"}, {"x": x, "y": [y]})
    result = op({"x": y, "y": [y]})
    assert result["tag"] == "t"
    assert_same(result["sum"], b + b)
    assert not op.validate({"y": [y], "x": x})
    inner = clarray.compile(lambda x, w: x * (w + 1), x, y, constants="w")
    assert_same(clarray.compile(lambda x, y: inner(y, x) + 1, x, y)(x, y), b * (a + 1) + 1)


def test_imported_and_quantized_arrays(device):
    codes = clarray.qasymm8(0.5, 10)
    frame, result = clarray.shared_empty(4096, "f4"), clarray.shared_empty(4096, "u1")
    x, out = clarray.import_(frame), clarray.import_(result).view(codes)
    bias = clarray.asarray(sample(4096, "f4")).astype(codes)
    op = clarray.compile(lambda x, bias: (x + bias).astype(codes), x, bias)
    for level in (1, 2):
        frame[:] = level
        op(x, bias, out=out)
        np.testing.assert_array_equal(result, (sample(4096, "f4") + level) * 2 + 10)
    assert op(x, bias).dtype == codes
    assert "qasymm8" in op.validate(x, bias.codes).reason
    assert not op.validate(x, bias.codes.view(clarray.qasymm8(0.25, 10)))


def test_indices_are_checked_at_each_call(device):
    def look_up(table, index):
        table[index] += 1
        return table[index][:, [2, 0]]

    (a,), (table,) = arrays((9, 3))
    op = clarray.compile(look_up, table, np.arange(4))
    assert_same(op(table, np.array([8, -1, 0, 3])), look_up(a, np.array([8, -1, 0, 3])))
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        op(table, np.array([1, 9, 0, 3]))
    assert_same(table, a)


def stages(x):
    for _ in range(50):
        x = np.cumsum(x, axis=0)
    return x


def test_a_chain_needs_three_stages_of_memory(kernel_device):
    (a,), (x,) = arrays((8, 1 << 14), dtype="i8")
    for run in (stages, clarray.compile(stages, x)):
        empty_the_pool(kernel_device)
        with counting() as work:
            result = run(x)
        assert work.bytes_in_use + work.bytes_pooled <= 3 * a.nbytes
        assert_same(result, stages(a))
        del result


def test_operators_share_scratch_memory(kernel_device):
    (a,), (x,) = arrays((8, 1 << 14), dtype="i8")
    ops = [clarray.compile(stages, x[:, :width].copy()) for width in (1 << 12, 1 << 14, 1 << 13)]
    with counting() as work:
        for op in ops:
            op.prepare()
    assert work.bytes_in_use == ops[1].aux_bytes > 0
    assert_same(ops[0](x[:, : 1 << 12].copy()), stages(a[:, : 1 << 12]))
    with counting() as work:
        del ops, op
    assert work.bytes_in_use <= -2 * a.nbytes


def test_threads_share_an_operator_while_others_compile(device):
    (a,), (x,) = arrays((50, 50))
    op, wrong = clarray.compile(lambda x, n: (x + n) @ x, x, 0), []

    def work(n):
        for _ in range(10):
            own = clarray.compile(lambda x: x * n, x)
            pairs = (op(x, n), (a + n) @ a), (own(x), a * n), (x[0] + n, a[0] + n)
            wrong.extend(not np.array_equal(got.to_numpy(), want) for got, want in pairs)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [False] * 120
