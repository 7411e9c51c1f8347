"""Runs one line of NumPy code on both libraries, and compares everything a user could see.

A case is statements separated by "; ", the last being an expression. `xp` is the library under
test and `np` is always NumPy. The other names are made afresh by `_inputs`.
"""

import copy
import math
import operator
import pickle
import re
import warnings
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from conftest import MODES, device_with
from helpers import assert_same, sample

import clarray
from clarray._runtime.counters import counters

SMALL = 4
LARGE = 8192
"""By default this puts matrices on the device, and leaves their rows on the host."""

_MODULES = {"np": np, "copy": copy, "math": math, "operator": operator, "pickle": pickle}
_ERRORS = (np.exceptions.AxisError, np.linalg.LinAlgError, IndexError, KeyError, OverflowError)
_ERRORS += (ZeroDivisionError, TypeError, ValueError, AttributeError)


def _inputs(n):
    return {
        "a": sample((6, n), "f4", 1),
        "b": sample((6, n), "f4", 2),
        "d": sample((6, n), "f8", 3) / 4,
        "i": sample((6, n), "i4", 4),
        "u": sample((6, n), "u1", 5),
        "m": sample((6, n), "?", 6),
        "c": sample((6, n), "c8", 7),
        "t": sample((2, 3, n), "f4", 8),
        "v": sample(n, "f4", 9),
        "k": np.array([2, 0, 2, 1]),
        "q": np.array([[4.0, 1.0, 0.0], [1.0, 3.0, 1.0], [0.0, 1.0, 2.0]]),
        "e": np.empty((0, 3), "f4"),
        "z": np.array(2.5, "f4"),
        "s": np.float32(1.5),
        "j": np.int64(2),
        "h": sample((6, n), "f4", 10),  # An ndarray for both libraries.
    }


def _other_inputs(n):
    return {name: np.flip(x).copy() if x.ndim else x for name, x in _inputs(n).items()}


def cases(text):
    """Parametrize a test's `case` by the lines of a text.

    A line that starts with "NumPy 2.2+: " holds only from that version on.
    """
    lines = [line.strip() for line in text.strip().splitlines()]
    return pytest.mark.parametrize("case", [_case(line) for line in lines if line])


def _case(line):
    if not (marked := re.fullmatch(r"NumPy (\S+)\+: (.*)", line)):
        return line
    is_older = np.lib.NumpyVersion(np.__version__) < f"{marked[1]}.0"
    return pytest.param(marked[2], marks=pytest.mark.skipif(is_older, reason="an older NumPy"))


def check(case, rtol=0.0):
    """Compare the results or exceptions, the inputs afterwards, and which of them are aliased."""
    is_default_mode = clarray.default_device() is device_with(**MODES["defaults"], strict=False)
    for n in (SMALL, LARGE) if is_default_mode else (SMALL,):
        if n == LARGE or clarray.default_device().settings.as_gpu:
            _rehearse(case, n)
        want, want_inputs = _run(case, np, n)
        got, got_inputs = _run(case, clarray, n)
        if isinstance(want, Exception):
            assert case.endswith("# raises"), f"NumPy raised {want!r}"
            assert isinstance(got, next(kind for kind in _ERRORS if isinstance(want, kind)))
        else:
            assert not case.endswith("# raises")
            if isinstance(got, Exception):
                raise got
            _compare(got, want, got_inputs, want_inputs, rtol, case.endswith("# host"))
        for name, after in want_inputs.items():
            np.testing.assert_allclose(np.asarray(got_inputs[name]), after, rtol, err_msg=name)


def _rehearse(case, n):
    """Leaves templates and forecasts from other values, and no trace in the counters."""
    with mock.patch.dict(vars(counters)):
        for _ in range(2):
            results = _run(case, clarray, n, _other_inputs)
            clarray.synchronize()
            del results


def _run(case, xp, n, make=_inputs):
    *statements, expression = case.split("; ")
    used = _names(compile(case, "<case>", "exec"))
    inputs = {name: _given(xp, name, value) for name, value in make(n).items() if name in used}
    scope = {**_MODULES, **inputs, "xp": xp, "n": n, "Fraction": Fraction}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            exec("\n".join(statements), scope)
            return eval(expression, scope), inputs
        except _ERRORS as error:
            return error, inputs


def _names(code):
    inner = [_names(each) for each in code.co_consts if hasattr(each, "co_names")]
    return set(code.co_names).union(*inner)


def _given(xp, name, value):
    if xp is np or name == "h":
        return value
    return xp.asarray(value)[()] if np.isscalar(value) else xp.asarray(value)


def _compare(got, want, got_inputs, want_inputs, rtol, is_host):
    if isinstance(want, tuple | list):
        assert (type(got), len(got)) == (type(want), len(want))
        for pair in zip(got, want):
            _compare(*pair, got_inputs, want_inputs, rtol, is_host)
    elif not isinstance(want, np.ndarray | np.generic):
        assert (type(got), got) == (type(want), want)
    elif want is want_inputs.get("h"):
        assert got is got_inputs["h"]
    elif is_host:
        assert type(got) is type(want)
        np.testing.assert_array_equal(got, want, strict=True)
    else:
        assert_same(got, want, rtol=rtol, atol=rtol)
        assert got.is_scalar == isinstance(want, np.generic)
        for name, given in want_inputs.items():
            if isinstance(given, np.ndarray) and isinstance(want, np.ndarray) and name != "h":
                shares = np.may_share_memory(want, given)
                assert clarray.may_share_memory(got, got_inputs[name]) == shares, name
                assert not shares or got.flags.writeable == want.flags.writeable
