"""Importing, forking, spawning and exiting."""

import os

import pytest
from isolation import output_of, python


def test_no_library_but_numpy_is_imported_until_needed():
    program = """
import sys
def libraries():
    return {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names
import numpy
known = libraries()
import clarray
print(sorted(libraries() - known))
import pyopencl, pyopencl.cache, platformdirs
known = libraries()
x = clarray.arange(100_000.0)
float(clarray.sin(x).sum())
print(sorted(libraries() - known))
"""
    assert output_of(program).splitlines() == ["['clarray']", "[]"]


@pytest.mark.parametrize("as_gpu", [0, 1])
def test_the_interpreter_exits_with_work_recorded_and_queued(as_gpu):
    program = """
import clarray
x = clarray.ones(4_000_000)
y = clarray.sin(x).cumsum()
transfer = y.copy_out(blocking=False)
z = x + 1
"""
    assert output_of(program, CLARRAY_AS_GPU=as_gpu) == ""


def test_large_copies_work_after_the_main_thread_has_ended():
    program = """
import atexit, threading, clarray
x = clarray.ones(2_000_000)
def report():
    print(x.to_numpy().sum())
report()
atexit.register(report)
threading.Thread(target=lambda: (threading.main_thread().join(), report())).start()
"""
    assert output_of(program, CLARRAY_AS_GPU=1).split() == ["2000000.0"] * 3


FORKING = """
import faulthandler, os, sys, threading, warnings, clarray
warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, of forking beside threads.
x = clarray.ones(2_000_000)
queued = clarray.sin(x).cumsum().copy_out(blocking=False)
recorded = x + 1
is_held, may_release = threading.Event(), threading.Event()
def hold():
    with x.device.lock:
        is_held.set()
        may_release.wait()
threading.Thread(target=hold).start()
is_held.wait()
if not os.fork():
    faulthandler.dump_traceback_later(30, exit=True)
    uses = [x.to_numpy, recorded.to_numpy, lambda: int(x.sum()), clarray.devices]
    for use in [*uses, lambda: clarray.zeros(3), lambda: clarray.zeros(100_000)]:
        try:
            use()
            print("allowed:", use)
        except clarray.DeviceClosedError as error:
            assert "fork" in str(error) and "spawn" in str(error)
    assert queued.wait()[0] > 0.8
    x.device.close()
    sys.exit()
may_release.set()
print(os.wait()[1], int(recorded.sum()))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.parametrize("as_gpu", [0, 1])
def test_use_after_fork_is_an_error_even_with_the_lock_held(as_gpu):
    assert output_of(FORKING, CLARRAY_AS_GPU=as_gpu) == "0 4000000"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_child_works_if_spawned_or_forked_before_first_use(tmp_path):
    (tmp_path / "main.py").write_text("""
from multiprocessing import get_context
import clarray
def total(x):
    return int((clarray.asarray(x) * 2).sum())
if __name__ == "__main__":
    with get_context("fork").Pool(1) as pool:
        print(pool.apply(total, [[1] * 100_000]))
    with get_context("spawn").Pool(1) as pool:
        print(pool.apply(total, [clarray.ones(100_000)]))
""")
    done = python(tmp_path / "main.py")
    assert done.stdout.split() == ["200000"] * 2, done.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_pool_that_is_sent_an_array_raises_and_does_not_hang():
    program = """
import multiprocessing, warnings, numpy, clarray
warnings.simplefilter("ignore", DeprecationWarning)
x = clarray.ones(100_000)
sent = [x, x[:3], x.sum(), x.astype(clarray.qsymm8(1.0))]
with multiprocessing.get_context("fork").Pool(1) as pool:
    for array in sent:
        try:
            pool.apply_async(numpy.sum, [array]).get(30)
        except clarray.DeviceClosedError as error:
            print("spawn" in str(error))
"""
    assert output_of(program).split() == ["True"] * 4
