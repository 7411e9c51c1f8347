"""NumPy-compatible arrays on OpenCL, fused automatically.

Every public name of NumPy is here too: those below have kernels, and the rest run in NumPy.
"""

import importlib as _importlib
import typing as _typing

import numpy as _numpy

from clarray import fft as fft
from clarray import linalg as linalg
from clarray import special as special
from clarray._compiling.operator import Operator as Operator
from clarray._compiling.operator import Validation as Validation
from clarray._compiling.operator import compile as compile
from clarray._core.array import ClArray as ClArray
from clarray._core.copies import Transfer as Transfer
from clarray._core.fallback import FallbackError as FallbackError
from clarray._core.fallback import FallbackWarning as FallbackWarning
from clarray._core.handle import Handle as Handle
from clarray._core.quantized import QuantizedArray as QuantizedArray
from clarray._engine.control import Stats as Stats
from clarray._engine.control import fused as fused
from clarray._engine.control import stats as stats
from clarray._engine.control import synchronize as synchronize
from clarray._engine.profiling import Profile as Profile
from clarray._engine.profiling import profile as profile
from clarray._engine.tape import TraceError as TraceError
from clarray._quantization import *
from clarray._routines.arithmetic import *
from clarray._routines.array_api import *
from clarray._routines.assembly import *
from clarray._routines.bits import *
from clarray._routines.builders import *
from clarray._routines.calculus import *
from clarray._routines.contractions import *
from clarray._routines.creation import *
from clarray._routines.grids import *
from clarray._routines.histograms import *
from clarray._routines.indexing import *
from clarray._routines.inspection import *
from clarray._routines.manipulation import *
from clarray._routines.matmul import *
from clarray._routines.matrices import *
from clarray._routines.moments import *
from clarray._routines.nanfunctions import *
from clarray._routines.numeric import *
from clarray._routines.padding import *
from clarray._routines.quantiles import *
from clarray._routines.quantizing import *
from clarray._routines.registry import counterpart as _counterpart
from clarray._routines.registry import names_of as _names_of
from clarray._routines.scans import *
from clarray._routines.selection import *
from clarray._routines.sets import *
from clarray._routines.sharing import *
from clarray._routines.sorting import *
from clarray._routines.statistics import *
from clarray._routines.ufuncs import *
from clarray._routines.user_kernels import *
from clarray._runtime.device import Device as Device
from clarray._runtime.errors import DeviceClosedError as DeviceClosedError
from clarray._runtime.errors import MemoryImportError as MemoryImportError
from clarray._runtime.errors import NoDeviceError as NoDeviceError
from clarray._runtime.errors import ProtectedMemoryError as ProtectedMemoryError
from clarray._runtime.selection import default_device as default_device
from clarray._runtime.selection import devices as devices
from clarray._tuner.report import TuningReport as TuningReport
from clarray._tuner.tune import tune as tune

__version__ = "0.2.0"

ndarray = ClArray


def __getattr__(name: str) -> _typing.Any:
    if name in ("layouts", "lib", "random"):
        return _importlib.import_module(f"clarray.{name}")
    return _counterpart(_numpy, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_names_of(_numpy)})
