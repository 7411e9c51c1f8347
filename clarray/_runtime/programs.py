"""Building kernels, with a cache in memory and one on disk."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import warnings
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from clarray._runtime.counters import counters
from clarray._runtime.drivers import POCL

if TYPE_CHECKING:
    import pyopencl as cl

_KERNELS_IN_MEMORY = 2048
_CHECKSUM_BYTES = 32


class Programs:
    """The kernels of one device. Callers hold the device's lock."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        import platformdirs
        import pyopencl as cl

        self._context = context
        self._device = device
        self._options = ["-w"]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self._identity = f"{device.platform.version} {device.name} {device.driver_version}"
        self._folder = platformdirs.user_cache_path("clarray") / "kernels"
        # PoCL keeps a disk cache of its own, and compiles a second time if asked for a binary.
        self._uses_disk = device.platform.name != POCL
        self.kernel = lru_cache(_KERNELS_IN_MEMORY)(self._kernel)

    def _kernel(self, source: str) -> cl.Kernel:
        kernel = self.load(source)
        counters.kernels_built += 1
        return kernel

    def load(self, source: str) -> cl.Kernel:
        """The one kernel that `source` defines, from the disk cache or the compiler."""
        import pyopencl as cl

        name = hashlib.sha256(f"{self._identity} {self._options} {source}".encode()).hexdigest()
        path = self._folder / name
        program = self._read(path) if self._uses_disk else None
        if program is None:
            program = self._build(cl.Program(self._context, source))
            if self._uses_disk:
                self._save(path, program.binaries[program.devices.index(self._device)])
        kernel: cl.Kernel = program.all_kernels()[0]
        return kernel

    def _build(self, program: cl.Program) -> cl.Program:
        import pyopencl as cl

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # Drivers log successes too.
            program.build(self._options, [self._device], cache_dir=False)  # type: ignore[arg-type]
        return program

    def _read(self, path: Path) -> cl.Program | None:
        import pyopencl as cl

        with contextlib.suppress(OSError, cl.Error):
            content = path.read_bytes()
            checksum, binary = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            # A driver may crash on a damaged binary instead of refusing it.
            if hashlib.sha256(binary).digest() == checksum:
                return self._build(cl.Program(self._context, [self._device], [binary]))
        return None

    def _save(self, path: Path, binary: bytes) -> None:
        with contextlib.suppress(OSError):  # A cache that can't be written costs only time.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(hashlib.sha256(binary).digest() + binary)
            os.replace(file.name, path)
