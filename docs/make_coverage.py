"""Write the table of which of NumPy's functions run where.

python docs/make_coverage.py > docs/coverage.md
"""

import textwrap
from collections import defaultdict
from types import ModuleType

import numpy as np

import clarray.lib  # noqa: F401 (registers the stride tricks)
from clarray import _ops
from clarray._core.shell import ROUTINES

INTRODUCTION = """\
# Coverage

`docs/make_coverage.py` writes this page. Every function is there as `numpy.f(x)` and as
`clarray.f(x)`, with NumPy's results, except that only `clarray.f` can reach those that NumPy does
not dispatch, such as `zeros` and `as_strided`.
"""
ON_DEVICE, ON_HOST, FALLBACK = "On the device", "In NumPy by design", "Through the fallback"
NOTES = {
    ON_DEVICE: "A rare keyword or dtype may send a call to the [fallback](fusion.md#the-fallback); "
    "none is ignored. Transforms are on the device only with pyvkfft.",
    ON_HOST: "These count as `host_ops`, and are allowed under `CLARRAY_STRICT=1`. A GPU sends the "
    "data to the host and back.",
    FALLBACK: "Many of these take no array, and so are not counted as fallbacks.",
}


def place_of(function: object) -> str:
    routine = ROUTINES.get(function)
    if routine is None:
        return ON_DEVICE if function in _ops.UFUNCS else FALLBACK
    return ON_HOST if getattr(routine, "__wrapped__", None) is function else ON_DEVICE


def functions_in(module: ModuleType) -> dict[str, object]:
    prefix = f"{module.__name__}.".removeprefix("numpy.")
    found = {prefix + name: getattr(module, name) for name in dir(module) if name[0] != "_"}
    return {
        name: each
        for name, each in found.items()
        if callable(each) and hasattr(each, "__name__") and not isinstance(each, type)
    }


def main() -> None:
    places = defaultdict(list)
    for module in (np, np.linalg, np.fft, np.lib.stride_tricks):
        for name, function in sorted(functions_in(module).items()):
            places[place_of(function)].append(f"`{name}`")
    print(INTRODUCTION, end="")
    for place, note in NOTES.items():
        print(f"\n## {place}: {len(places[place])} names\n\n{textwrap.fill(note, 100)}\n")
        print(textwrap.fill(", ".join(places[place]), 100))


if __name__ == "__main__":
    main()
