"""`clarray.random`: NumPy's numbers from NumPy's generators, and the quality of `fast_rng`."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
from conftest import device_with
from helpers import assert_same, counting, only_kernels

import clarray
from clarray._routines import random_bits, random_rejection, random_scripts, random_ziggurat
from clarray.random import default_rng, fast_rng

LARGE = 400_000
"""Enough draws for the device to make them under any settings."""


def pair(seed=7):
    return default_rng(seed), np.random.default_rng(seed)


# NumPy's generators


def test_large_uniform_draws_are_numpys_and_leave_its_state(device):
    ours, theirs = pair()
    draws = [
        lambda rng: rng.random(LARGE + 1, np.float32),  # Leaves half of an output spare,
        lambda rng: rng.random((200, 2048)),  # which this must keep
        lambda rng: rng.uniform(-2, 5.5, (3, LARGE // 2)),
        lambda rng: rng.random(4096 * 100 + 1, "f4"),  # and this must use.
        lambda rng: rng.random(4096 * 100, "f4"),
    ]
    for draw in draws:
        with counting() as work:
            got = draw(ours)
        assert work.kernels_launched > 0
        assert work.fallbacks == 0
        assert work.bytes_to_device < got.nbytes / 10
        assert got.base is None
        assert_same(got, draw(theirs))
        assert ours.bit_generator.state == theirs.bit_generator.state


@pytest.mark.parametrize(
    ("low", "high", "dtype", "endpoint"),
    [
        (1000, None, np.int64, False),
        (-3, 4, "i4", True),  # Nothing is rejected.
        (-(2**30), 2**30 + 1, "i4", False),  # Half is rejected.
        (2**64 - 9, 2**64 - 1, "u8", True),
        (np.int8(-5), np.uint32(2**32 - 7), int, False),
    ],
)
def test_large_integer_draws_are_numpys_and_leave_its_state(device, low, high, dtype, endpoint):
    ours, theirs = pair()
    for size in (LARGE + 1, (1200, 250)):
        with counting() as work:
            got = ours.integers(low, high, size, dtype, endpoint)
        assert work.bytes_to_device < got.nbytes / 4
        assert_same(got, theirs.integers(low, high, size, dtype, endpoint))
        assert ours.bit_generator.state == theirs.bit_generator.state


def assert_drawn_by_kernels(draw, ours, theirs):
    with only_kernels():
        got = draw(ours)
    want = draw(theirs)
    assert_same(got, want)
    assert got.to_numpy().tobytes() == want.tobytes()  # Even the signs of zeros.
    assert ours.bit_generator.state == theirs.bit_generator.state


def test_large_normal_draws_are_numpys_and_leave_its_state(device):
    if not device.target.is_gpu and device.target.compute_units == 1:
        pytest.skip("one core leaves these to NumPy")
    ours, theirs = pair()
    for size in (LARGE + 1, (3, 100_001), LARGE):
        assert_drawn_by_kernels(lambda rng, n=size: rng.standard_normal(n, "f4"), ours, theirs)
        assert_drawn_by_kernels(lambda rng, n=size: rng.standard_normal(n), ours, theirs)
        assert_drawn_by_kernels(lambda rng, n=size: rng.normal(-3, 0.7, n), ours, theirs)


REJECTING = {
    "normal": lambda rng, n: rng.normal(1, 3, n),
    "narrow normal": lambda rng, n: rng.standard_normal(n, "f4"),
    "standard exponential": lambda rng, n: rng.standard_exponential(n),
    "exponential": lambda rng, n: rng.exponential(0.3, n),
    "integers": lambda rng, n: rng.integers(-5, 2**31, n),
}


@pytest.mark.parametrize("name", REJECTING)
def test_draws_that_reject_words_end_anywhere(gpu_kernels, name):
    ours, theirs = pair()
    for size in range(100_000, 100_020):
        assert_drawn_by_kernels(lambda rng, n=size: REJECTING[name](rng, n), ours, theirs)
        assert ours.random(dtype="f4") == theirs.random(dtype="f4")  # May leave half a word spare,
        assert ours.random() == theirs.random()  # which then is no half of the latest.


@pytest.mark.parametrize("spare", [0, 2**32 - 256, 2**32 - 255])
@pytest.mark.parametrize("name", ["narrow normal", "integers"])
def test_a_spare_half_may_be_rejected_or_begin_a_tail_or_a_wedge(gpu_kernels, name, spare):
    ours, theirs = pair()
    for source in (ours.bit_generator, theirs.bit_generator):
        source.state = {**source.state, "has_uint32": 1, "uinteger": spare}
    assert_drawn_by_kernels(lambda rng: REJECTING[name](rng, 100_000), ours, theirs)


@pytest.mark.parametrize("name", ["normal", "narrow normal", "exponential"])
def test_the_host_settles_the_last_bit_of_some_tails(gpu_kernels, monkeypatch, name):
    ours, theirs = pair()
    assert_drawn_by_kernels(lambda rng: REJECTING[name](rng, 4_000_000), ours, theirs)
    monkeypatch.setattr(random_ziggurat.Ziggurat, "tails", lambda _, bits: bits * np.nan)
    assert 20 < np.isnan(REJECTING[name](ours, 4_000_000)).sum() < 400


def assert_drawn_by_numpy(draw, ours, theirs):
    with counting() as work:
        got = draw(ours)
    assert (work.host_ops, work.fallbacks) == (1, 0)
    assert_same(got, draw(theirs))
    assert ours.bit_generator.state == theirs.bit_generator.state


def test_a_wedge_too_close_to_call_is_left_to_numpy(gpu_kernels):
    # The top layer's wedge, where at 0 both the height and the density are all but 1.
    state = random_scripts.giving(1, 2**64 - 1)[0].bit_generator.state
    ours, theirs = pair()
    ours.bit_generator.state = theirs.bit_generator.state = state
    assert_drawn_by_numpy(lambda rng: rng.standard_normal(LARGE), ours, theirs)


def test_a_survey_that_falls_short_is_left_to_numpy(gpu_kernels, monkeypatch):
    monkeypatch.setattr(random_rejection, "_SLACK", -300)
    assert_drawn_by_numpy(lambda rng: rng.integers(1000, size=LARGE), *pair())


def test_a_numpy_with_another_ziggurat_draws_for_itself(gpu_kernels, monkeypatch):
    key = "normal", np.dtype("f8")
    monkeypatch.setitem(random_ziggurat.KINDS, key, random_ziggurat.KINDS[key]._replace(size_at=10))
    assert_drawn_by_numpy(lambda rng: rng.standard_normal(LARGE), *pair())


def test_a_draw_during_a_survey_comes_first(gpu_kernels, monkeypatch):
    ours, theirs = pair()
    state_at = random_rejection.random_pcg.state_at

    def meddling(*args):
        assert ours.random() == theirs.random()
        return state_at(*args)

    monkeypatch.setattr(random_rejection.random_pcg, "state_at", meddling)
    assert_drawn_by_numpy(lambda rng: rng.standard_normal(LARGE), ours, theirs)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, xp: rng.standard_exponential(LARGE, "f4"),
        lambda rng, xp: rng.standard_exponential(LARGE, method="inv"),
        lambda rng, xp: rng.normal(1, 0, LARGE),
        lambda rng, xp: rng.integers(5, 6, LARGE),
        lambda rng, xp: rng.integers(0, 2**32, LARGE),
        lambda rng, xp: rng.integers(0, 9, LARGE, "i2"),
        lambda rng, xp: rng.random((2, 3)),
        lambda rng, xp: rng.random(0),
        lambda rng, xp: rng.uniform(xp.asarray([0, 1]), 3, (LARGE, 2)),
        lambda rng, xp: rng.uniform(2, 2, LARGE),
        lambda rng, xp: rng.normal(xp.asarray([1.0, 2]), scale=3, size=(4, 2)),
        lambda rng, xp: rng.integers(9),
        lambda rng, xp: rng.integers(0, 9, 5, dtype=np.uint8, endpoint=True),
        lambda rng, xp: rng.choice(xp.asarray([4, 5, 6]), 2, False, xp.asarray([0.5, 0.3, 0.2])),
        lambda rng, xp: rng.multivariate_normal([0, 1], xp.asarray([[2, 0], [0, 1]]), 3),
        lambda rng, xp: rng.permutation(6),
        lambda rng, xp: rng.permuted(xp.asarray([[1, 2, 3], [4, 5, 6]]), axis=1),
        lambda rng, xp: rng.spawn(2)[1].random(3),
    ],
)
def test_other_draws_are_numpys_and_no_fallback(device, draw):
    ours, theirs = pair()
    with counting() as work:
        got = draw(ours, clarray)
    assert (work.fallbacks, work.host_ops > 0) == (0, True)
    assert_same(got, draw(theirs, np))
    assert ours.bit_generator.state == theirs.bit_generator.state


def test_what_is_no_array_stays_as_numpy_gives_it(device):
    ours, theirs = pair()
    for draw in [lambda rng: rng.random(), lambda rng: rng.bytes(5)]:
        got, want = draw(ours), draw(theirs)
        assert (type(got), got) == (type(want), want)
    assert ours.choice(["a", "b"], size=9).tolist() == theirs.choice(["a", "b"], size=9).tolist()


def test_out(device):
    ours, theirs = pair()
    out, on_host = clarray.empty((2, 3)), np.empty(3)
    assert ours.random(out=out) is out
    assert ours.standard_normal(out=on_host) is on_host
    assert_same(out, theirs.random((2, 3)))
    np.testing.assert_array_equal(on_host, theirs.standard_normal(3))


def test_other_bit_generators_are_not_mistaken_for_pcg64(device):
    ours = clarray.random.Generator(clarray.random.PCG64DXSM(1))
    assert_same(ours.random(LARGE), np.random.Generator(np.random.PCG64DXSM(1)).random(LARGE))


@pytest.mark.parametrize(
    ("error", "draw"),
    [
        (TypeError, lambda rng: rng.random(LARGE, np.float16)),
        (TypeError, lambda rng: rng.random(1e6)),
        (ValueError, lambda rng: rng.random((-LARGE, -1))),
        (ValueError, lambda rng: rng.uniform(1, 0, LARGE)),
        (ValueError, lambda rng: rng.normal(0, -1, LARGE)),
        (ValueError, lambda rng: rng.exponential(-0.0, LARGE)),
        (TypeError, lambda rng: rng.standard_normal(LARGE, int)),
        (ValueError, lambda rng: rng.integers(-1, 9, LARGE, "u4")),
        (ValueError, lambda rng: rng.integers(9, 1, LARGE)),
        (TypeError, lambda rng: rng.integers(0, 9, LARGE, "f4")),
        (OverflowError, lambda rng: rng.uniform(0, np.inf, LARGE)),
    ],
)
def test_a_refused_draw_leaves_the_state(error, draw):
    ours, theirs = pair()
    for rng in (ours, theirs):
        with pytest.raises(error):
            draw(rng)
    assert ours.bit_generator.state == theirs.bit_generator.state


def test_default_rng_shares_the_state_of_a_generator(device):
    ours, theirs = pair()
    assert default_rng(ours) is ours
    assert isinstance(ours, np.random.Generator)
    default_rng(theirs).random(3)
    assert theirs.random() == ours.random(4)[3]
    assert default_rng(clarray.asarray([1, 2])).random() == np.random.default_rng([1, 2]).random()


def test_legacy_functions_and_random_state(device):
    def script(random):
        random.seed(3)
        first = [random.rand(2, 3), random.randn(3), random.randint(9, size=4), random.choice(5, 2)]
        state = random.get_state()
        random.randn(5)
        random.set_state(state)
        return [*first, random.normal(size=2)]

    for ours in (clarray.random, clarray.random.RandomState()):
        with counting() as work:
            results = script(ours)
        assert work.fallbacks == 0
        for got, want in zip(results, script(np.random.RandomState())):
            assert_same(got, want)
    assert_same(clarray.random.RandomState(4).rand(3), np.random.RandomState(4).rand(3))
    assert set(np.random.__all__) <= set(dir(clarray.random))


@pytest.mark.parametrize("make", ["default_rng", "RandomState"])
def test_shuffling_moves_whole_rows(device, make):
    ours, theirs = getattr(clarray.random, make)(1), getattr(np.random, make)(1)
    want = np.arange(60.0).reshape(10, 6)
    got = clarray.asarray(want)
    with counting() as work:
        assert_same(ours.permutation(got), theirs.permutation(want))
        for key in (..., np.s_[::2, 1:4], 3):
            assert ours.shuffle(got[key]) is theirs.shuffle(want[key])
        if make == "default_rng":
            assert ours.shuffle(got, axis=-1) is theirs.shuffle(want, axis=-1)
    assert work.fallbacks == 0
    assert_same(got, want)
    with pytest.raises(ValueError, match="read-only"):
        ours.shuffle(clarray.broadcast_to(got, (2, 10, 6)))
    assert ours.random() == theirs.random()


def test_a_list_of_arrays_is_shuffled_itself(device):
    rows = [clarray.asarray([n]) for n in range(8)]
    ours, theirs = pair()
    ours.shuffle(rows)
    assert [row.item() for row in rows] == theirs.permutation(8).tolist()


@pytest.mark.parametrize("make", [default_rng, clarray.random.RandomState, fast_rng])
def test_generators_pickle_and_copy(make):
    rng = make(5)
    rng.standard_normal(3)  # RandomState keeps the fourth.
    copies = [pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng)]
    want = rng.standard_normal(3).to_numpy()
    for each in copies:
        assert_same(each.standard_normal(3), want)


def test_legacy_functions_pickle():
    assert pickle.loads(pickle.dumps(clarray.random.rand)) is clarray.random.rand


@pytest.mark.parametrize("make", [default_rng, fast_rng])
def test_threads_never_get_the_same_draws(make):
    shared = make(2)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda _: shared.random(LARGE).to_numpy(), range(4)))
    want = make(2).random((4, LARGE)).to_numpy()
    assert sorted(part[-1] for part in parts) == sorted(want[:, -1])


# fast_rng


@pytest.mark.parametrize(
    "vector",
    [  # Counter, key and answer, from Random123's known-answer tests for threefry2x32 20.
        "00000000 00000000 00000000 00000000 6b200159 99ba4efe",
        "ffffffff ffffffff ffffffff ffffffff 1cb996fc bb002be7",
        "243f6a88 85a308d3 13198a2e 03707344 c4923a9c 483df7a0",
    ],
)
def test_threefry_gives_the_published_answers(device, vector):
    counter, key, answer = np.array([int(word, 16) for word in vector.split()], "u4").view("u8")
    counters = clarray.asarray(np.full(40, counter))
    assert_same(random_bits.threefry(counters, int(key)), np.full(40, answer))


def test_multiply_high_is_exact(device):
    a, b = np.random.default_rng(0).integers(0, 2**64, (2, 200), np.uint64)
    a[0] = b[0] = 2**64 - 1
    want = np.array([int(x) * int(y) >> 64 for x, y in zip(a, b)], np.uint64)
    assert_same(random_bits.multiply_high(clarray.asarray(a), clarray.asarray(b)), want)


@pytest.mark.parametrize("shape", [(13, 77), (3, 5)])  # The host has another way for a few.
def test_kernels_and_the_host_draw_the_same(kernel_device, shape):
    def script():
        rng = fast_rng(11)
        exact = [rng.random(shape), rng.random(shape, "f4"), rng.uniform(-3, 0.1, shape, "f4")]
        exact += [rng.integers(-5, 9, shape, "i1"), rng.integers(-(10**18), 10**18, shape)]
        return exact, [rng.standard_normal(shape), rng.normal(1, 2, shape, "f4")]

    with only_kernels():
        exact, inexact = script()
    with device_with(min_kernel_size=10**6), counting() as work:
        host_exact, host_inexact = script()
    assert work.kernels_launched == 0
    for got, want in zip(exact, host_exact):
        assert_same(got, want.to_numpy())
    for got, want in zip(inexact, host_inexact):
        assert_same(got, want.to_numpy(), atol=64 * np.finfo(want.dtype).eps)


def test_a_seed_keeps_its_numbers():
    key = int(np.random.SeedSequence(0).generate_state(1, np.uint64)[0])
    bits = random_bits.threefry(np.arange(10, dtype=np.uint64), key)
    rng = fast_rng(0)
    assert_same(rng.random((2, 2)), (bits[:4] >> 11).reshape(2, 2) / 2**53)
    assert_same(rng.random(), (bits[4] >> 11) / 2**53)
    assert_same(rng.integers(0, 2**64, 5, np.uint64), bits[5:])


def test_draws_fuse_and_are_not_stored(kernel_device):
    rng, shape = fast_rng(3), (20_000, 32)

    def program():
        inside = rng.random(shape) ** 2 + rng.uniform(-1, 1, shape) ** 2 < 1
        return (inside * rng.normal(4, 1, shape, "f4") * rng.integers(1, 4, shape)).mean(axis=1)

    def held():
        return clarray.stats().bytes_in_use + clarray.stats().bytes_pooled

    with only_kernels() as first:
        before = held()
        estimate = program()
    assert first.kernels_launched == 1
    assert held() - before <= 2 * estimate.nbytes
    assert abs(estimate.to_numpy().mean() - 2 * np.pi) < 0.03
    with only_kernels() as second:
        estimate = program()
    assert (second.kernels_launched, second.kernels_built) == (1, 0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_extreme_bits_stay_inside_the_bounds(device, monkeypatch, dtype):
    def extremes(counters, key):
        return counters * np.uint64(0) + np.array([0, 2**64 - 1], "u8").repeat(counters.size // 2)

    monkeypatch.setattr("clarray._routines.random_fast.threefry", extremes)
    rng, below = fast_rng(), lambda x: np.nextafter(np.array(x, dtype), 0)
    assert rng.random(2, dtype).tolist() == [0, below(1)]
    assert rng.uniform(1000, 1001, 2, dtype).tolist() == [1000, below(1001)]
    assert rng.integers(-3, 2**40, 2).tolist() == [-3, 2**40 - 1]
    assert rng.integers(0, 255, 2, np.uint8, endpoint=True).tolist() == [0, 255]
    assert np.isfinite(rng.standard_normal(2, dtype).to_numpy()).all()


def assert_plausible(*p_values):
    """Too even a sample is as suspect as a lumpy one."""
    assert all(1e-4 < p < 1 - 1e-4 for p in p_values), p_values


def evenness(cells, count):
    return scipy.stats.chisquare(np.bincount(cells.astype(int), minlength=count)).pvalue


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("seed", [0, 1])
def test_floats_follow_their_distributions(seed, dtype):
    rng = fast_rng(seed)
    u, z = (draw(10**6, dtype).to_numpy() for draw in (rng.random, rng.standard_normal))
    digits = np.finfo(dtype).nmant + 1
    for x in (u, np.minimum(scipy.stats.norm.cdf(z), 1 - 1e-16)):
        assert_plausible(scipy.stats.kstest(x, "uniform").pvalue)
        assert_plausible(evenness(np.floor(x[:999_999] * 16).reshape(-1, 3) @ [256, 16, 1], 4096))
        for lag in (1, 2, 16, 1024):
            assert_plausible(scipy.stats.pearsonr(x[lag:], x[:-lag]).pvalue)
    assert_plausible(evenness(u * 2.0**digits % 1024, 1024))
    tail = scipy.stats.binomtest(int((abs(z) > 3.5).sum()), z.size, 2 * scipy.stats.norm.sf(3.5))
    assert tail.pvalue > 1e-4


def test_integers_are_even_where_a_remainder_would_not_be():
    rng = fast_rng(4)
    assert_plausible(evenness(rng.integers(7, size=10**6).to_numpy(), 7))
    for third in (2**30, 2**62):
        x = rng.integers(0, 3 * third, 10**6, np.uint64).to_numpy()
        assert_plausible(evenness(x // third, 3), evenness(x % 3, 3))


def test_nearby_seeds_and_children_are_independent():
    streams = [
        rng.random(10**5).to_numpy() for rng in (*map(fast_rng, (0, 1)), *fast_rng(0).spawn(2))
    ]
    assert_plausible(evenness(np.floor(np.transpose(streams) * 4) @ [64, 16, 4, 1], 256))


def test_parameters_broadcast(device):
    low, scale = np.array([0.0, 10, 20]), np.array([[1.0], [2]])
    unit = fast_rng(1).random(3).to_numpy()
    assert_same(fast_rng(1).uniform(clarray.asarray(low), 30), low + (30 - low) * unit)
    standard = fast_rng(1).standard_normal((2, 3)).to_numpy()
    assert_same(fast_rng(1).normal(low, clarray.asarray(scale)), standard * scale + low)


def test_scalars_empty_draws_and_bool(device):
    rng = fast_rng(0)
    for draw in (rng.random, rng.uniform, rng.normal, lambda size: rng.integers(3, size=size)):
        assert draw(size=None).is_scalar
        assert draw(size=(0, 2)).shape == (0, 2)
    assert set(rng.integers(2, size=64, dtype=bool).tolist()) == {False, True}


@pytest.mark.parametrize(
    ("error", "draw"),
    [
        (TypeError, lambda rng: rng.random(3, int)),
        (TypeError, lambda rng: rng.integers(3, dtype=float)),
        (TypeError, lambda rng: rng.integers([3, 4])),
        (TypeError, lambda rng: rng.normal(1j)),
        (ValueError, lambda rng: rng.random(-1)),
        (ValueError, lambda rng: rng.uniform(1, 0)),
        (ValueError, lambda rng: rng.uniform([0, 0], 1, size=1)),
        (ValueError, lambda rng: rng.normal(0, -1)),
        (ValueError, lambda rng: rng.integers(3, 3)),
        (ValueError, lambda rng: rng.integers(257, dtype=np.uint8)),
        (OverflowError, lambda rng: rng.uniform(0, np.inf)),
    ],
)
def test_fast_rng_refuses_before_it_draws(error, draw):
    rng = fast_rng(0)
    with pytest.raises(error):
        draw(rng)
    assert rng.random() == fast_rng(0).random()
