"""Random programs, run in clarray and in NumPy side by side.

`CLARRAY_TEST_STEPS` sets the steps in each case, and `CLARRAY_TEST_SEED` which programs they are.
With `pytest -rP` each case says how many of its steps ran all through kernels.
"""

import os

import numpy as np
import pytest
from conftest import device_with
from helpers import counting
from programs import Program

import clarray
from clarray._engine.plan import plan
from clarray._engine.shifting import shifted_plan
from clarray._engine.step import HostFunction
from clarray._engine.tape import tape_of

STEPS = int(os.environ.get("CLARRAY_TEST_STEPS", "90"))
SEED = os.environ.get("CLARRAY_TEST_SEED", "0")
STEPS_PER_PROGRAM = 30

# With these, small programs are split, tiled and cut as only very large ones otherwise are.
TIGHT_LIMITS = {
    "clarray._codegen.cpu_tiling._TILE": 32,
    "clarray._codegen.cpu_tiling._LONGEST_ROW": 32,
    "clarray._codegen.cpu_tiling._COLUMN_BAND": 4,
    "clarray._codegen.cpu_tiling._LONGEST_COLUMN": 8,
    "clarray._codegen.cpu_tiling._UNCACHED_ELEMENTS": 0,
    "clarray._codegen.cpu_tiling._UNCACHED_NARROW_ELEMENTS": 0,
    "clarray._codegen.cpu_tiling._PREFETCHED_ROWS": 3,
    "clarray._codegen.cpu._STREAMED_BYTES": 0,
    "clarray._codegen.gpu_tiling._SHORTEST_RUN": 2,
    "clarray._codegen.gpu_tiling._LONGEST_RUN": 4,
    "clarray._codegen.gpu_tiling._CACHED_ELEMENTS": 0,
    "clarray._codegen.gpu.INT_LIMIT": 0,
    "clarray._codegen.writer.INT_LIMIT": 0,
    "clarray._codegen.packing._SHORTEST_PEELED": 2,
    "clarray._codegen.index.EDGE_SHARE": 3,
    "clarray._engine.pasting.EDGE_SHARE": 2,
    "clarray._engine.pasting._SHORTEST_ROW": 2,
    "clarray._engine.pasting._LEAST_SHARE": 0.51,
    "clarray._engine.fusion._MAX_SIZE": 24,
    "clarray._engine.fusion._MAX_BUFFERS": 7,
}
SMALL_PAGES = {"clarray._runtime.shadow.PAGE": 128, "clarray._core.host.PAGE": 128}
STYLES = {
    "kernels": (0, {}),
    "tight": (0, TIGHT_LIMITS),
    "mixed": (200, {}),
    "loops": (40, SMALL_PAGES),
}
"""The least size of a kernel's work, and the limits to change."""


def is_numpy_awaited():
    tape = tape_of(clarray.default_device())
    return any(isinstance(step.callee, HostFunction) for step, *_ in tape.instructions)


def run_program(seed, steps, has_loops):
    """Returns in how many of the steps NumPy did none of clarray's work, and was left none."""
    verdicts, history, in_kernels = [], [], 0
    ours, theirs = (Program(xp, seed, verdicts, has_loops) for xp in (clarray, np))

    def compare():
        for got, want in zip(ours.seen, theirs.seen, strict=True):
            np.testing.assert_array_equal(got, want, f"{seed}: {history}", strict=True)
        ours.seen, theirs.seen = [], []
        described = [[(x.shape, x.dtype) for x in each.live] for each in (ours, theirs)]
        assert described[0] == described[1], f"{seed}: {history}"

    for _ in range(steps):
        host_ops = clarray.stats().host_ops
        history.append(ours.step())
        in_kernels += clarray.stats().host_ops == host_ops and not is_numpy_awaited()
        theirs.step()
        compare()
    ours.read_everything()
    theirs.read_everything()
    compare()
    return in_kernels


def forget_plans():
    plan.cache_clear()
    shifted_plan.cache_clear()


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("as_gpu", [False, True], ids=["cpu", "gpu"])
@pytest.mark.parametrize("style", STYLES)
def test_random_programs_agree_with_numpy(style, as_gpu, monkeypatch, request):
    min_kernel_size, limits = STYLES[style]
    for name, limit in limits.items():
        monkeypatch.setattr(name, limit)
    forget_plans()
    request.addfinalizer(forget_plans)
    device = device_with(min_kernel_size=min_kernel_size, as_gpu=as_gpu, strict=True)
    in_kernels = launches = 0
    for first in range(0, STEPS, STEPS_PER_PROGRAM):
        seed, steps = f"{SEED} {style} {as_gpu} {first}", min(STEPS_PER_PROGRAM, STEPS - first)
        with device, np.errstate(all="ignore"), counting() as work:
            in_kernels += run_program(seed, steps, has_loops=style == "loops")
        launches += work.kernels_launched
    assert launches > STEPS / STEPS_PER_PROGRAM
    if not min_kernel_size:
        print(f"{in_kernels} of {STEPS} steps ran all through kernels")
        assert in_kernels > STEPS / 2
