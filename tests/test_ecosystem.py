"""Other libraries working on ClArrays. Each gives NumPy's answers, and is skipped if absent."""

import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting, sample

import clarray

ROOT = Path(__file__).parents[1]
CLOSE = {"rtol": 1e-9, "atol": 1e-11}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def python(*arguments, **variables):
    """The output of a new interpreter, which must succeed."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def far():
    """A device that the host can't see into, so that every transfer is counted."""
    with device_with(min_kernel_size=0, as_gpu=True, strict=False) as device:
        yield device


def test_importing_clarray_imports_none_of_them():
    loaded = python("-c", "import sys, clarray; print(*sys.modules)").split()
    assert not {"dask", "IPython", "pandas", "scipy", "xarray"} & set(loaded)


# SciPy and scikit-learn

HAS_SWITCH = os.environ.get("SCIPY_ARRAY_API") == "1"
with_switch = pytest.mark.skipif(not HAS_SWITCH, reason="runs in a subprocess")


@pytest.mark.skipif(HAS_SWITCH, reason="this is the subprocess")
@pytest.mark.parametrize(("library", "test"), [("scipy", "scipy"), ("sklearn", "scikit_learn")])
def test_with_the_switch_that_scipy_reads_at_import(library, test):
    pytest.importorskip(library)
    selected = f"{__file__}::test_{test}"
    summary = python(
        "-m", "pytest", "-qp", "no:cacheprovider", "--tb=short", selected, SCIPY_ARRAY_API="1"
    )
    assert "passed" in summary
    assert "skipped" not in summary


SCIPY = {
    "erf": lambda scipy, x: scipy.special.erf(x),
    "expit": lambda scipy, x: scipy.special.expit(x),
    "i0": lambda scipy, x: scipy.special.i0(x),
    "xlogy": lambda scipy, x: scipy.special.xlogy(x, abs(x) + 1),
    "logsumexp": lambda scipy, x: scipy.special.logsumexp(x, axis=1),
    "softmax": lambda scipy, x: scipy.special.softmax(x, axis=1),
    "zscore": lambda scipy, x: scipy.stats.zscore(x),
    "skew": lambda scipy, x: scipy.stats.skew(x),
    "entropy": lambda scipy, x: scipy.stats.entropy(abs(x)),
    "describe": lambda scipy, x: scipy.stats.describe(x).kurtosis,
    "ttest_ind": lambda scipy, x: scipy.stats.ttest_ind(x[:100], x[100:]).pvalue,
    "pearsonr": lambda scipy, x: scipy.stats.pearsonr(x[0], x[1]).statistic,
    "fft": lambda scipy, x: scipy.fft.fft(x),
    "irfft2": lambda scipy, x: scipy.fft.irfft2(scipy.fft.rfft2(x)),
    "fftshift": lambda scipy, x: scipy.fft.fftshift(x),
    "dct": lambda scipy, x: scipy.fft.dct(x),
}


@with_switch
@pytest.mark.parametrize("call", SCIPY.values(), ids=SCIPY)
def test_scipy(call):
    scipy, data = pytest.importorskip("scipy"), noise(200, 180)
    assert_same(call(scipy, clarray.asarray(data)), call(scipy, data), **CLOSE)


ESTIMATORS = {
    "PCA": ("decomposition", {"n_components": 3, "svd_solver": "full"}, "transform"),
    "Ridge": ("linear_model", {"solver": "svd"}, "predict"),
    "LogisticRegression": ("linear_model", {}, "predict_proba"),
    "StandardScaler": ("preprocessing", {}, "transform"),
    "GaussianMixture": (
        "mixture",
        {"n_components": 2, "init_params": "random", "random_state": 0},
        "score_samples",
    ),
}


@with_switch
@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn(name):
    module, options, method = ESTIMATORS[name]
    sklearn = pytest.importorskip("sklearn", "1.8")
    estimator = getattr(pytest.importorskip(f"sklearn.{module}"), name)
    features = noise(6000, 6) * np.arange(1, 7)
    labels = (features.sum(axis=1) + noise(6000, seed=1) * 4 > 0).astype(float)

    def outcome(x, y):
        return getattr(estimator(**options).fit(x, y), method)(x)

    with sklearn.config_context(array_api_dispatch=True):
        got = outcome(clarray.asarray(features), clarray.asarray(labels))
    assert_same(got, outcome(features, labels), **CLOSE)


# xarray and einops

XARRAY = {
    "arithmetic": lambda a: np.exp(a / 4) * 2 - a.mean("time"),
    "where": lambda a: a.where(a > 0).sum("time"),
    "selection": lambda a: a.sel(time=[3, 1, 7]).T,
    "groupby": lambda a: a.groupby("month").mean(),
    "anomalies": lambda a: a.groupby("month") - a.groupby("month").mean(),
    "rolling": lambda a: a.rolling(time=5, center=True).mean(),
    "rolling_max": lambda a: a.rolling(time=3).max(),
    "weighted": lambda a: a.weighted(abs(a.isel(time=0))).mean("place"),
    "dot": lambda a: a.dot(a.isel(time=0), dim="place"),
    "shift": lambda a: a.shift(time=2).fillna(0).cumsum("time"),
    "coarsen": lambda a: a.coarsen(time=4).std(),
}


@pytest.mark.parametrize("call", XARRAY.values(), ids=XARRAY)
def test_xarray(call):
    xarray, data = pytest.importorskip("xarray"), noise(240, 150)
    coords = {"time": np.arange(240), "month": ("time", np.arange(240) % 12)}
    got, want = (
        call(xarray.DataArray(each, coords, ("time", "place")))
        for each in (clarray.asarray(data), data)
    )
    assert got.dims == want.dims
    assert_same(got.data, want.data, **CLOSE)


EINOPS = {
    "rearrange": lambda einops, x: einops.rearrange(x, "b (h p) w -> b h (w p)", p=2),
    "reduce": lambda einops, x: einops.reduce(x, "b (h 2) (w 2) -> b h w", "max"),
    "repeat": lambda einops, x: einops.repeat(x, "b h w -> b h w c", c=3),
    "stack": lambda einops, x: einops.rearrange([x, x], "n b h w -> b h (n w)"),
    "pack": lambda einops, x: einops.pack([x, x[:, 0]], "b * w")[0],
}


@pytest.mark.parametrize("call", EINOPS.values(), ids=EINOPS)
def test_einops_stays_on_the_device(far, call):
    data = sample((3, 8, 6), np.float32)
    x = clarray.asarray(data)
    with counting() as work:
        got = call(pytest.importorskip("einops.array_api"), x)
    assert work.bytes_to_host == 0
    assert_same(got, call(pytest.importorskip("einops"), data))


# pandas and matplotlib

PANDAS = {
    "Series": ((500,), lambda pandas, x: pandas.Series(x)),
    "DataFrame": ((100, 5), lambda pandas, x: pandas.DataFrame(x)),
    "columns": ((500,), lambda pandas, x: pandas.DataFrame({"x": x})),
    "assign": ((500,), lambda pandas, x: pandas.DataFrame(index=range(500)).assign(x=x)),
}


@pytest.mark.parametrize(("shape", "call"), PANDAS.values(), ids=PANDAS)
def test_pandas_takes_one_transfer(far, shape, call):
    pandas, data = pytest.importorskip("pandas"), noise(*shape)
    x = clarray.asarray(data)
    with counting() as work:
        got = call(pandas, x)
    assert (work.bytes_to_host, work.kernels_launched) == (data.nbytes, 0)
    assert got.equals(call(pandas, data))


PLOTS = {
    "plot": ((500,), lambda axes, x: axes.plot(x)),
    "hist": ((500,), lambda axes, x: axes.hist(x)),
    "scatter": ((500,), lambda axes, x: axes.scatter(np.arange(500), x)),
    "imshow": ((20, 25), lambda axes, x: axes.imshow(x)),
    "contourf": ((20, 25), lambda axes, x: axes.contourf(x)),
}


@pytest.mark.parametrize("name", PLOTS)
def test_matplotlib_fetches_whole_arrays(far, name):
    shape, draw = PLOTS[name]
    transfers = 3 if name == "scatter" else 1  # It converts twice more, to look for units.
    figures = pytest.importorskip("matplotlib.figure")
    agg = pytest.importorskip("matplotlib.backends.backend_agg")

    def picture(values):
        canvas = agg.FigureCanvasAgg(figures.Figure((2, 2)))
        draw(canvas.figure.add_subplot(), values)
        canvas.draw()
        return np.array(canvas.buffer_rgba())

    data = noise(*shape)
    x = clarray.asarray(data)
    with counting() as work:
        got = picture(x)
    assert data.nbytes <= work.bytes_to_host <= transfers * data.nbytes
    assert work.kernels_launched == 0
    np.testing.assert_array_equal(got, picture(data))


# Dask


@pytest.fixture
def da():
    module = pytest.importorskip("dask.array")
    import clarray.dask  # noqa: F401

    return module


DASK = {
    "elementwise": lambda a: np.tanh(a) * 2 + a.T,
    "sum": lambda a: a.sum(),
    "mean": lambda a: a.mean(axis=0),
    "std": lambda a: a.std(axis=1),
    "nanmean": lambda a: np.nanmean(a, axis=0),
    "nanstd": lambda a: np.nanstd(a),
    "argmax": lambda a: a.argmax(axis=1),
    "cumsum": lambda a: a.cumsum(axis=0),
    "matmul": lambda a: a @ a.T,
    "rechunk": lambda a: a.rechunk((100, 400))[::3],
    "take": lambda a: a[[5, 300, 2]],
    "mask": lambda a: a[a > 2],
    "percentile": lambda a: np.percentile(a.ravel(), [25, 50]),
    "overlap": lambda a: a.map_overlap(lambda b: np.roll(b, 1, 0), depth=1, boundary="periodic"),
}


@pytest.mark.parametrize("call", DASK.values(), ids=DASK)
def test_dask_chunks(da, call):
    data = noise(400, 400)
    got, want = (call(da.from_array(each, 200)).compute() for each in (clarray.asarray(data), data))
    assert_same(got, want, **CLOSE)


def test_dask_takes_a_clarray_as_an_operand(da):
    data = noise(6)
    x = clarray.asarray(data)
    for lazy in (da.from_array(x, 3) + x, x + da.from_array(x, 3)):
        assert isinstance(lazy, da.Array)
        assert_same(lazy.compute(), data + data)


def test_dask_knows_the_size_and_identity_of_a_chunk(da, far):
    from dask.base import tokenize
    from dask.sizeof import sizeof

    x = clarray.asarray(sample(1000, np.int8))
    with counting() as work:
        assert sizeof(x) == 1000
        token = tokenize(x)
    assert work.bytes_to_host == 1000
    assert token == tokenize(x.copy())
    others = [x[::-1], x.to_numpy(), x.view(clarray.qsymm8(0.5)), x.view(clarray.qsymm8(0.25))]
    assert len({token, *map(tokenize, others)}) == 5


@pytest.mark.parametrize("dtype", [np.float32, clarray.qsymm8(0.5)], ids=str)
def test_a_chunk_travels_as_one_raw_frame(da, far, dtype):
    protocol = pytest.importorskip("distributed.protocol")
    x = clarray.asarray(sample((300, 400), np.float32)).astype(dtype)
    with counting() as work:
        header, frames = protocol.serialize(x)
        back = protocol.deserialize(header, frames)
    description, data = (memoryview(frame).nbytes for frame in frames)
    assert description < 1000
    assert data == work.bytes_to_host == work.bytes_to_device == x.nbytes
    assert back.dtype == x.dtype
    assert_same(back, x.to_numpy())


def test_each_worker_of_a_cluster_has_its_own_device(da):
    distributed, psutil = pytest.importorskip("distributed"), pytest.importorskip("psutil")
    first = clarray.default_device()
    real = [each for each in clarray.devices() if each.kind != "simulator"]
    second = next((each for each in real if each.platform != first.platform), first)
    data = noise(400, 400)
    cluster = clarray.dask.local_cluster(first.platform, {"CLARRAY_DEVICE": second.platform})
    with cluster, distributed.Client(cluster) as client:
        made = [client.submit(clarray.asarray, data, workers=[n], pure=False) for n in (0, 1)]
        places = [
            client.submit(lambda x: x.device.platform, x, workers=[n]) for n, x in enumerate(made)
        ]
        assert client.gather(places) == [first.platform, second.platform]

        # One of the two chunks has to cross to the other worker's device.
        total = client.submit(lambda x, y: x * 2 + y, *made, workers=[1])
        assert_same(total.result(), data * 2 + data)

        spread = da.from_array(data, 200).map_blocks(clarray.asarray)
        assert_same((spread - spread.T).sum(axis=0).compute(), (data - data.T).sum(axis=0), **CLOSE)

        pids = [os.getpid(), *client.run(os.getpid).values()]
        sockets = [each for pid in pids for each in psutil.Process(pid).net_connections("tcp")]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_cluster_needs_devices(da):
    pytest.importorskip("distributed")
    with pytest.raises(ValueError, match="device for each worker"):
        clarray.dask.local_cluster()


def test_the_cluster_example(da):
    pytest.importorskip("distributed")
    output = python("examples/dask_cluster.py")
    assert "equal to NumPy's" in output
    assert output.count("kernels launched") == 2


# Notebooks


def card(x):
    """The facts and the values that the HTML repr shows."""
    page = x._repr_html_()
    facts = dict(re.findall(r"<span [^>]*>(.*?)</span><span>(.*?)</span>", page))
    facts["values"] = re.search(r"<pre [^>]*>(.*)</pre>", page, re.DOTALL)[1]
    return {name: html.unescape(text) for name, text in facts.items()}


def test_html_shows_an_array_and_its_views(device):
    data = sample((40, 32), np.float32)
    x = clarray.asarray(data)
    assert card(x) == {
        "shape": "(40, 32), 5.0 KiB",
        "dtype": "float32",
        "device": str(device),
        "memory": "not a view, not shared",
        "values": str(data),
    }
    assert card(x[10:, 1])["memory"] == "view of (40, 32) at byte 1,284, not shared"
    assert card(x.diagonal())["memory"].endswith("read-only")
    assert card(x[1, 2])["memory"] == "scalar, not shared"
    assert card(x[:0])["values"] == "[]"


def test_html_shows_quantization():
    x = clarray.asarray(sample((2, 6), np.float32))
    facts = card(x.astype(clarray.qasymm8(0.5, 100)))
    assert facts["dtype"] == "qasymm8, stored as uint8"
    assert facts["quantization"] == "scale 0.5, zero point 100"
    assert facts["values"] == str(x)
    facts = card(x.astype(clarray.qsymm8_per_channel([1, 2, 3, 4, 5, 6], 1)))
    assert facts["quantization"] == "scales 1, 2, 3, 4, ... along axis 1"


def test_html_shows_sharing():
    if not clarray.default_device().shares_memory:
        pytest.skip("the device has memory of its own")
    assert card(clarray.import_(np.ones(1024)))["memory"] == "not a view, shared (imported)"
    x = clarray.ones(1024)
    outside = np.asarray(x, copy=False)
    assert card(x)["memory"] == "not a view, shared (exported)"
    del outside
    assert card(x)["memory"] == "not a view, not shared"


def test_html_escapes_text(device, monkeypatch):
    monkeypatch.setattr(device, "name", "<i>card</i>")
    with np.printoptions(nanstr="</pre><u>&"):
        x = clarray.asarray([np.nan])
        assert not re.search("<[iu]>", x._repr_html_())
        assert card(x)["values"] == "[</pre><u>&]"
        assert card(x)["device"].startswith("<i>card</i>")


def test_html_fetches_only_the_edges(far):
    x = clarray.zeros((2048, 1024), np.int8)
    with counting() as work:
        assert card(x)["values"] == str(np.zeros(x.shape, np.int8))
    assert work.bytes_to_host < 100


def test_html_leaves_an_empty_array_free_to_grow(device):
    x = clarray.empty((2, 2))
    assert card(x)["values"] == "<no contents yet>"
    x.subtensor((2, 2), (1, 1), extend_parent=True)
    assert x.shape == (3, 3)


def test_a_notebook_shows_a_protected_array_without_reading_it(far):
    formatters = pytest.importorskip("IPython.core.formatters")
    x = clarray.asarray(np.full(8, 123456))
    x.handle.storage.is_protected = True
    for each in (x, x[2:], x.view(np.int8).view(clarray.qsymm8(1.0))):
        with counting() as work:
            shown, _ = formatters.DisplayFormatter().format(each)
        assert (work.bytes_to_host, work.kernels_launched) == (0, 0)
        assert card(each)["memory"].endswith("protected")
        assert all("may not read" in shown[kind] for kind in ("text/html", "text/plain"))


def test_the_notebook_still_runs(tmp_path):
    pytest.importorskip("matplotlib")
    if not clarray.default_device().shares_memory:
        pytest.skip("it tours a device that shares the host's memory")
    cells = json.loads((ROOT / "examples/views.ipynb").read_text("utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    lines = ["import os; os.chdir('examples')", *("".join(cell["source"]) for cell in code)]
    (tmp_path / "tour.py").write_text("\n".join(lines), "utf-8")
    stored = ["".join(each.get("text", "")) for cell in code for each in cell["outputs"]]
    assert python(tmp_path / "tour.py", MPLBACKEND="agg") == "".join(stored)
