"""Finding OpenCL drivers, and telling their devices apart."""

from __future__ import annotations

import atexit
import contextlib
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from clarray._rounding import floor_power
from clarray._target import Target

if TYPE_CHECKING:
    import pyopencl as cl

POCL = "Portable Computing Language"
# Kernels size their local memory by the group: at most the usual 32 KiB for 256 work-items.
_LOCAL_BYTES_PER_ITEM = 128


def find_devices() -> list[cl.Device]:
    """Every usable OpenCL device, best first."""
    _register_intel_runtime()
    _redirect_unwritable_caches()
    import pyopencl as cl

    try:
        platforms = cl.get_platforms()
    except cl.LogicError:  # The loader's way to say that there are no drivers.
        return []
    # A driver that two .icd files name is listed twice.
    found = dict.fromkeys(device for each in platforms for device in each.get_devices())
    return sorted((d for d in found if d.available and d.compiler_available), key=_rank)


def kind_of(device: cl.Device) -> str:
    """One of "gpu", "cpu" and "simulator"."""
    import pyopencl as cl

    if "Oclgrind" in device.platform.name:  # It claims every type at once.
        return "simulator"
    return "cpu" if device.type & cl.device_type.CPU else "gpu"


def is_old_pocl(device: cl.Device) -> bool:
    """PoCL 3.0 reports 16 lanes but crashes on 16-lane math."""
    return device.platform.name == POCL and device.driver_version.startswith("3.0")


def install_advice() -> str:
    if sys.platform != "darwin" and platform.machine() in ("x86_64", "AMD64"):
        return 'pip install intel-opencl-rt intel-cmplr-lib-rt "pyopencl>=2026.1.5"'
    if sys.platform == "linux":
        return "sudo apt-get install pocl-opencl-icd"
    return "conda install -c conda-forge pocl"


def target_of(device: cl.Device, is_gpu: bool) -> Target:
    # Intel's compiler would vectorise across work-items too. That slows builds, gives a function's
    # result different last bits in different kernels, and miscompiles the tiled matmul.
    has_hint = "cl_intel_vec_len_hint" in device.extensions
    most_items = min(device.max_work_group_size, device.local_mem_size // _LOCAL_BYTES_PER_ITEM)
    capability = 0
    if "NVIDIA" in device.platform.name:
        capability = 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
    return Target(
        is_gpu=is_gpu,
        compute_units=device.max_compute_units,
        lanes=8 if is_old_pocl(device) else 16,
        group_size=min(256, floor_power(most_items)),
        local_bytes=device.local_mem_size,
        parameter_bytes=device.max_parameter_size,
        has_float64=bool(device.double_fp_config),
        has_ptx=capability >= 70,
        capability=capability,
        # By name, since the H800 and the H20 are the same chip with float64 throttled.
        has_fast_doubles=capability == 90 and any(name in device.name for name in ("H100", "H200")),
        attributes="__attribute__((intel_vec_len_hint(1)))" if has_hint else "",
    )


def _rank(device: cl.Device) -> tuple[int, ...]:
    kind = kind_of(device)
    if kind == "gpu":
        throughput = device.max_compute_units * device.max_clock_frequency
        return 0, device.host_unified_memory, -throughput
    if kind == "cpu":
        return 1, "Intel" not in device.platform.name, is_old_pocl(device)
    return (2,)


def _register_intel_runtime() -> None:
    """Show the loader Intel's pip-installed runtime, whose own .icd file names a wrong path."""
    from importlib import metadata

    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return
    libraries = [path for path in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    for file in files:
        if file.name in ("libintelocl.so", "intelocl64.dll"):
            libraries.append(os.path.normpath(str(file.locate())))
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(dict.fromkeys(libraries))


def _redirect_unwritable_caches() -> None:
    """pyopencl fails, and PoCL hides its devices, if they can't write their own caches."""
    import platformdirs

    if not _can_create_in(platformdirs.user_cache_path("pytools", "pytools")):
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    pocl_cache = platformdirs.user_cache_path("pocl")
    if "POCL_CACHE_DIR" not in os.environ and not _can_create_in(pocl_cache):
        with contextlib.suppress(OSError):
            folder = os.environ["POCL_CACHE_DIR"] = tempfile.mkdtemp(prefix="clarray-")
            atexit.register(_remove_unless_forked, folder, os.getpid())


def _remove_unless_forked(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _can_create_in(folder: Path) -> bool:
    nearest = next((path for path in (folder, *folder.parents) if os.path.lexists(path)), folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)
