"""Write the API reference from the docstrings.

python docs/make_reference.py > docs/reference.md
"""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import clarray
import clarray.dask

INTRODUCTION = """\
# API reference

`docs/make_reference.py` writes this page from the docstrings. It has the names that NumPy lacks;
[coverage](coverage.md) lists the rest, which keep NumPy's signatures.
"""
TOPICS = {
    "Arrays": "ClArray ClArray.to_numpy ClArray.to_device ClArray.subtensor Handle Handle.buffer "
    "Handle.offset",
    "Devices": "devices default_device Device Device.shares_memory Device.import_sources "
    "Device.memory_limit Device.empty_pool Device.close synchronize stats Stats",
    "Shared memory": "import_ can_import shared_empty fused ClArray.import_ ClArray.map "
    "ClArray.to_pyopencl",
    "Copies": "ClArray.copy_in ClArray.copy_out copy_many Transfer Transfer.done Transfer.wait",
    "Quantized types": "qasymm8 qasymm8_signed qasymm16 qsymm8 qsymm16 qsymm8_per_channel "
    "QuantizedDType QuantizedArray QuantizedArray.codes QuantizedArray.dequantize calibrate "
    "save_quantized load_quantized",
    "Layouts": "layouts.convert layouts.to_image layouts.from_image layouts.Image",
    "Compiling": "compile Operator Operator.__call__ Operator.validate Operator.prepare "
    "Operator.kernels Operator.aux_bytes Validation kernel Kernel",
    "Profiling and tuning": "profile Profile Profile.save_trace tune TuningReport "
    "TuningReport.gain",
    "Other libraries": "random.fast_rng random.FastGenerator special dask.local_cluster",
    "Errors": "NoDeviceError DeviceClosedError MemoryImportError ProtectedMemoryError "
    "FallbackError FallbackWarning TraceError BuildError",
}


def find(name: str) -> Any:
    found: Any = clarray
    for part in name.split("."):
        found = getattr(found, part)
    return found


def signature_of(function: Any) -> str:
    whole = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    return re.sub(r"\bself(, |(?=\)))", "", str(inspect.Signature(bare)))


def sections() -> Iterator[str]:
    yield INTRODUCTION
    for topic, names in TOPICS.items():
        yield f"## {topic}\n"
        for name in names.split():
            found = find(name)
            call = signature_of(found) if inspect.isfunction(found) else ""
            yield f"### `{name}{call}`\n\n{inspect.getdoc(found)}\n"


if __name__ == "__main__":
    print("\n".join(sections()), end="")
