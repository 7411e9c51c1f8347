"""The tuner: its search, its file, and the kernels that its choices make."""

import itertools
import json
import shutil
import threading
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting, only_kernels, sample
from test_runtime import python

import clarray
from clarray._codegen import tunable
from clarray._engine.plan import plan
from clarray._engine.shifting import shifted_plan
from clarray._runtime import tuning_file
from clarray._target import UNTUNED, Tuning
from clarray._tuner import samples, search
from clarray._tuner.stopwatch import Stopwatch

SAMPLE_FILE = Path(__file__).parent / "data/tuning_v1.json"
EXAMPLE = SimpleNamespace(
    name="Example GPU", platform="Example OpenCL", cl_device=SimpleNamespace(driver_version="580.1")
)
SHAPE = (131, 516)


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    """The tuning file, in a process that has generated nothing yet."""
    monkeypatch.setenv("CLARRAY_TUNING_FILE", str(tmp_path / "tuning.json"))
    monkeypatch.setattr(tunable, "_jobs", OrderedDict())
    plan.cache_clear()
    shifted_plan.cache_clear()
    return tmp_path / "tuning.json"


def fresh_device(as_gpu):
    model = device_with(min_kernel_size=0, as_gpu=as_gpu)
    return clarray.Device(model.cl_device, model.settings)


@pytest.fixture(params=[False, True], ids=["cpu", "gpu"])
def own_device(request):
    with fresh_device(request.param) as device:
        yield device


def impose(device, job, choice):
    tuning = Tuning({job.kernel: {job.size_class: choice}})
    device.target = device.target._replace(tuning=tuning)


def favour_any_change(monkeypatch):
    """Run each variant for real, but report that the untuned one is the slowest."""
    real = Stopwatch.time

    def time(self, variant):
        real(self, variant)
        return 2.0 if variant == self._job.build({}) else 1.0

    monkeypatch.setattr(Stopwatch, "time", time)


# Choices


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x[1:, 1:] * 3 - x[:-1, :-1],
        lambda x: np.roll(x.astype("u1"), 1, 1) + x.astype("u1"),
        lambda x: x.T.copy(),
        lambda x: x.sum(),
        lambda x: x.argmax(axis=0),
        lambda x: x - x.max(axis=1, keepdims=True),
    ],
    ids=["stencil", "roll", "transpose", "sum", "columns", "two passes"],
)
def test_every_option_gives_the_right_answer(own_device, program):
    host = sample(SHAPE, "f4")
    x = clarray.asarray(host)
    assert_same(program(x), program(host))
    job = tunable.jobs_for(own_device.target)[-1]
    # Each value of each parameter appears once.
    for values in itertools.zip_longest(*job.options.values()):
        choice = {name: value for name, value in zip(job.options, values) if value is not None}
        impose(own_device, job, choice)
        with only_kernels():
            got = program(x)
        assert_same(got, program(host))


def test_a_function_keeps_its_vector_width_on_a_cpu():
    with fresh_device(False) as device:
        if device.target.is_gpu:
            pytest.skip("the default device is a GPU")
        x = clarray.asarray(np.linspace(-9, 9, 1 << 16, dtype="f4"))
        untuned = np.exp(x).to_numpy()
        (x * x).to_numpy()
        inexact, exact = tunable.jobs_for(device.target)
        assert exact.options["width"]
        assert not inexact.options["width"]
        impose(device, inexact, {"width": 4, "unknown": 1, "items": -1})
        with counting() as work:
            assert_same(np.exp(x), untuned)
        assert work.kernels_built == 0


def test_gathers_users_code_and_small_kernels_are_left_alone(own_device):
    x = clarray.asarray(sample(1 << 16, "f4"))
    (x[:100] + 1).to_numpy()
    x[clarray.asarray(np.arange(1 << 16))].to_numpy()
    clarray.kernel("64 / ((int)a - 5)", "a")(x).to_numpy()
    assert all("reduce" in job.title for job in tunable.jobs_for(own_device.target))


# The search


def toy_job(**options):
    def build(choice):
        return tuple(sorted(choice.items()))

    return tunable.Job("toy", "toy", "1", options, build, {}, 0, {})


def run_search(job, mode, seconds, earlier=None):
    return search.search(job, mode, earlier or {}, lambda v: seconds(dict(v)), lambda share: None)


def test_each_mode_looks_further():
    job = toy_job(a=(1, 2, 3), b=(1, 2))
    times = {(None, None): 10, (1, None): 9, (3, None): 8, (2, 2): 5}

    def seconds(choice):
        return times.get((choice.get("a"), choice.get("b")), 11)

    found = [run_search(job, mode, seconds) for mode in search.MODES]
    assert found == [({"a": 1}, 10, 9), ({"a": 3}, 10, 8), ({"a": 2, "b": 2}, 10, 5)]
    assert run_search(job, "rapid", seconds, {"a": 2, "b": 2}).seconds == 5


def test_noise_and_slight_gains_are_not_kept():
    job, rng = toy_job(a=range(8), b=range(8)), np.random.default_rng(0)
    assert not any(run_search(job, "normal", lambda _: 1 + rng.random()).choice for _ in range(20))
    assert not run_search(job, "normal", lambda choice: 0.99 if choice else 1).choice


def test_a_variant_that_the_driver_refuses_is_passed_over():
    def seconds(choice):
        if choice.get("a") == 1:
            raise RuntimeError("out of resources")
        return 1 if choice else 2

    assert run_search(toy_job(a=(1, 2)), "normal", seconds).choice == {"a": 2}


# clarray.tune


def test_tuning_touches_no_array_and_lasts(own_device, file, monkeypatch, capsys):
    favour_any_change(monkeypatch)
    host = sample(SHAPE, "i4")
    x = clarray.asarray(host)
    x //= x[0].copy()
    want = x.to_numpy()
    with counting() as work:
        report = clarray.tune("rapid")
    assert work.bytes_in_use == 0
    assert_same(x, want)
    (kernel,) = report.kernels
    assert (kernel.title, kernel.gain, report.file) == ("floor_divide on 131x516 int32", 2, file)
    assert kernel.choice
    assert "2.00x" in str(report)
    assert capsys.readouterr().err.endswith("1 of 1 kernels\n")

    later = fresh_device(own_device.settings.as_gpu)
    (job,) = tunable.jobs_for(later.target)
    assert tunable.chosen(job, later.target) == kernel.choice
    launched = []
    real = later.queue.programs.kernel
    monkeypatch.setattr(later.queue.programs, "kernel", lambda s: launched.append(s) or real(s))
    y = clarray.asarray(host, device=later)
    y //= y[0].copy()
    assert_same(y, want)
    assert job.build(kernel.choice).kernels[0].source in launched


def test_with_nothing_generated_it_tunes_the_standard_set(own_device, monkeypatch, capsys):
    monkeypatch.setattr(samples, "_CPU_SIDE", 256)
    monkeypatch.setattr(samples, "_GPU_SIDE", 256)
    monkeypatch.setattr(search, "_changes", lambda job, mode: [])
    titles = [kernel.title for kernel in clarray.tune(progress=False).kernels]
    assert {"add on 65536 float32", "add.reduce on 256x256 float32"} <= set(titles)
    assert capsys.readouterr().err == ""


def test_a_kernel_with_no_room_for_scratch_is_skipped(own_device, monkeypatch):
    x = clarray.asarray(sample(SHAPE, "f4"))
    (x + 1).to_numpy()
    monkeypatch.setattr(own_device.queue.pool, "largest_block", 1024)
    report = clarray.tune("rapid", progress=False)
    assert (report.kernels, report.skipped) == ((), ("add on 67596 float32",))


def test_a_file_that_cannot_be_written_costs_only_the_saving(own_device, file, monkeypatch):
    favour_any_change(monkeypatch)
    (clarray.asarray(sample(SHAPE, "f4")) + 1).to_numpy()
    file.mkdir()
    with pytest.warns(UserWarning, match="only for this process"):
        assert clarray.tune("rapid", progress=False).file is None
    assert own_device.target.tuning is not UNTUNED


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="'rapid', 'normal', 'exhaustive', not 'fast'"):
        clarray.tune("fast")


def test_the_command_tunes_a_scripts_kernels(file, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import sys, clarray\nprint(clarray.arange(int(sys.argv[2])).max())\nexit()")
    arguments = ["-m", "clarray", "tune", "--mode", "rapid"]
    done = python(*arguments, script, "--size", "70000", CLARRAY_TUNING_FILE=str(file))
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("69999\n")
    assert "maximum.reduce" in done.stdout
    assert json.loads(file.read_text())["version"] == 1
    assert "there is no file missing.py" in python(*arguments, "missing.py").stderr


# The file


def test_a_version_1_file_loads_for_its_own_driver_only(file):
    shutil.copy(SAMPLE_FILE, file)
    choices = tuning_file.load(EXAMPLE).choices
    assert choices["fb4797698d90992b"]["1024x1024"] == {"group": 128, "width": 8}
    updated = SimpleNamespace(**vars(EXAMPLE) | {"cl_device": SimpleNamespace(driver_version="6")})
    assert tuning_file.load(updated) is UNTUNED


def test_savers_keep_each_others_entries(file):
    shutil.copy(SAMPLE_FILE, file)
    savers = [
        threading.Thread(target=tuning_file.save, args=(EXAMPLE, f"kernel{n}", "1", {"group": n}))
        for n in range(8)
    ]
    for saver in savers:
        saver.start()
    for saver in savers:
        saver.join()
    assert len(tuning_file.load(EXAMPLE).choices) == 9
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "Expecting value"),
        (SAMPLE_FILE.read_bytes()[:150], "line"),
        (b"\xff\x00\x80", "decode"),
        (b"[1, 2]", "format"),
        (SAMPLE_FILE.read_bytes().replace(b'"version": 1', b'"version": 2'), "version is 2"),
        (SAMPLE_FILE.read_bytes().replace(b"128", b'"128"'), "group is not a whole number"),
        (SAMPLE_FILE.read_bytes().replace(b"{}", b"[]"), "4096x4096 is not an object"),
    ],
    ids=["empty", "cut", "binary", "foreign", "newer", "text", "list"],
)
def test_a_damaged_or_foreign_file_is_set_aside(file, content, cause):
    for name in ("tuning.json.unusable", "tuning.json.unusable2"):
        file.write_bytes(content)
        with pytest.warns(UserWarning, match=cause):
            assert tuning_file.load(EXAMPLE) is UNTUNED
        assert not file.exists()
        assert file.with_name(name).read_bytes() == content
