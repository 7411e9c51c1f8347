"""Each program in fault_cases.py must end exactly as it does in NumPy."""

import fault_cases
import numpy as np
import pytest

import clarray

CASES = {name[5:]: case for name, case in vars(fault_cases).items() if name.startswith("case_")}


def outputs(case, xp):
    result = case(xp)
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.filterwarnings("ignore::clarray.FallbackWarning")
@pytest.mark.parametrize("name", CASES)
def test_case(device, name):
    if name.endswith("_raises"):
        with pytest.raises(Exception) as expected:
            outputs(CASES[name], np)
        with pytest.raises(expected.type):
            outputs(CASES[name], clarray)
        return
    for got, want in zip(outputs(CASES[name], clarray), outputs(CASES[name], np), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        assert got.dtype == want.dtype.newbyteorder("=")
        np.testing.assert_array_equal(got, want, strict=want.dtype.isnative)
        if want.dtype.kind == "f":
            np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
