"""New processes and new devices, for tests that must share no state with the others."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import clarray

ROOT = Path(__file__).parents[1]


def python(*arguments, **variables):
    clean = {k: v for k, v in os.environ.items() if k == "CLARRAY_DEVICE" or "CLARRAY" not in k}
    path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = {**clean, "PYTHONPATH": path, **{k: str(v) for k, v in variables.items()}}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120
    )


def output_of(program, **variables):
    """What a program prints. It must end well, and say nothing on standard error."""
    done = python("-c", program, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def new_device(as_gpu=False, min_kernel_size=0, **target):
    """One with an empty pool and no kernels, and perhaps with less ability than it really has."""
    model = clarray.default_device()
    settings = dataclasses.replace(
        model.settings, as_gpu=as_gpu, min_kernel_size=min_kernel_size, strict=False
    )
    device = clarray.Device(model.cl_device, settings)
    device.target = device.target._replace(**target)
    return device
