"""Building kernels, with a cache in memory and one on disk."""

from __future__ import annotations

import contextlib
import warnings
from functools import lru_cache
from typing import TYPE_CHECKING

from clarray._runtime.counters import counters
from clarray._runtime.disk_cache import DiskCache
from clarray._runtime.drivers import POCL, kind_of
from clarray._runtime.timeline import timed

if TYPE_CHECKING:
    import pyopencl as cl

_KERNELS_IN_MEMORY = 2048


class Programs:
    """The kernels of one device. Callers hold the device's lock."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        import pyopencl as cl

        self._context = context
        self._device = device
        self._options = ["-w"]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if kind_of(device) == "simulator":
            # Oclgrind can't run what its compiler leaves of an inlined call that returns a struct.
            self._options.append("-fno-inline")
        self._identity = f"{device.platform.version} {device.name} {device.driver_version}"
        # PoCL keeps a disk cache of its own, and compiles a second time if asked for a binary.
        self._disk = None if device.platform.name == POCL else DiskCache()
        self.kernel = lru_cache(_KERNELS_IN_MEMORY)(self._kernel)

    def _kernel(self, source: str) -> cl.Kernel:
        with timed("build", "a kernel, from source or the disk cache"):
            kernel = self.load(source)
        counters.kernels_built += 1
        return kernel

    def load(self, source: str) -> cl.Kernel:
        """The one kernel that `source` defines, from the disk cache or the compiler."""
        import pyopencl as cl

        key = f"{self._identity} {self._options} {source}"
        program = None
        if self._disk and (binary := self._disk.read(key)):
            with contextlib.suppress(cl.Error):
                program = self._build(cl.Program(self._context, [self._device], [binary]))
        if program is None:
            program = self._build(cl.Program(self._context, source))
            if self._disk:
                self._disk.write(key, program.binaries[program.devices.index(self._device)])
        return _kernel_of(program)

    def _build(self, program: cl.Program) -> cl.Program:
        import pyopencl as cl

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # Drivers log successes too.
            program.build(self._options, [self._device], cache_dir=False)  # type: ignore[arg-type]
        return program


def _kernel_of(program: cl.Program) -> cl.Kernel:
    import pyopencl as cl

    try:
        return program.all_kernels()[0]
    except cl.Error:
        raise
    except Exception:  # Making a kernel consults a database of pyopencl's, which may be damaged.
        cl._PYOPENCL_NO_CACHE = True
        return program.all_kernels()[0]
