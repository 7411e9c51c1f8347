"""Draws from PCG64 by methods that reject some words, so that a draw's place depends on all before.

A *survey* marks the words that begin accepted draws, a *report* adds up its parts for the host, and
a last pass makes the words again and writes the draws. Making them costs less than storing them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts, pcg
from clarray._dtypes import DType
from clarray._rounding import ceil_div
from clarray._target import Target

LOCAL_BYTES = 8 << 10
"""The most local memory that a kernel needs."""

_BLOCK = 32
# As many as a GPU has registers for at once. More would mean shorter runs, and more looking back.
_PARTS_PER_UNIT = 3
_WRITERS_PER_PART = 4


class Method(NamedTuple):
    """How words become draws."""

    file: str
    item: DType
    word: DType
    names: tuple[tuple[str, int | str], ...]
    draws_per_doubt: int = 0
    """Well under the mean, or 0 if no draw is ever in doubt."""


class Passes(NamedTuple):
    survey: Procedure
    """Takes the tables, and runs `pcg.with_stream`."""
    report: Procedure
    """Takes the survey, and gives the last draw's word or -1, the count of doubts, and those."""
    write: Procedure
    """Takes the tables, the survey and the report."""
    mend: Procedure
    """Takes the report and `capacity` values, and updates the draws that are in doubt."""
    survey_bytes: int
    report_bytes: int
    capacity: int


def lemire(dtype: DType) -> Method:
    word = np.dtype(np.uint32)
    return Method("rejection_lemire", parts.bits_type(dtype), word, (("LOOKS_BACK", 0),))


def ziggurat(dtype: DType, draws_per_doubt: int, **names: int | str) -> Method:
    word = parts.bits_type(dtype)
    names |= {
        "LOOKS_BACK": 1,
        "DIGITS": np.finfo(dtype).nmant + 1,
        "AS_ITEM": f"as_{scalar_type(dtype)}",
        "AS_WORD": f"as_{scalar_type(word)}",
    }
    return Method("rejection_ziggurat", dtype, word, tuple(names.items()), draws_per_doubt)


@lru_cache(maxsize=256)
def passes(method: Method, count: int, words: int, target: Target) -> Passes:
    """For `count` draws from at least so many words."""
    group = parts.group_of(target)
    span = parts.span_of(words, _PARTS_PER_UNIT * target.compute_units, _BLOCK * group)
    span = min(span, parts.MAX_SPAN)
    part_count, team = ceil_div(words, span), min(group, _BLOCK)
    runs = ceil_div(team, _WRITERS_PER_PART)
    slots = capacity = 0
    if method.draws_per_doubt:
        slots, capacity = (
            2 * span // method.draws_per_doubt + 16,
            count // method.draws_per_doubt + 32,
        )
    numbers = {
        **pcg.STREAM,
        "count": count,
        "parts": part_count,
        "blocks": span // (_BLOCK * group),
    }
    numbers |= {"slots": slots, "capacity": capacity}
    names = {
        "Word": scalar_type(method.word),
        "TEAM": team,
        "RUNS": runs,
        **pcg.names(target, stride=ceil_div(team * method.word.itemsize, 8)),
        **dict(method.names),
    }

    def one(name: str, helpers: str, buffers: str, items: int, **own: int | str) -> Procedure:
        """Its last buffer is the output."""
        numbered = {buffer: n for n, buffer in enumerate(buffers.split())}
        builder, files = Builder(target, len(numbered) - 1), f"pcg rejection {helpers} {name}"
        builder.launch(files, method.item, numbered, numbers, items, group, **names, **own)
        return builder.finish(name)

    items = part_count * group
    # The layouts are in kernels/rejection.cl.
    part_bytes = 24 + 8 * ceil_div(group, 2) + 16 * slots + span // 8
    return Passes(
        one(
            "rejection_survey",
            f"{method.file} tally group",
            "tables survey",
            items,
            Position="uint",
        ),
        one("rejection_report", "tally group", "survey report", group, Position="long"),
        one("rejection_write", method.file, "tables survey report results", items // runs * team),
        one("rejection_mend", "", "report values results", capacity),
        8 * len(pcg.STREAM) + part_count * part_bytes + 4,
        16 + 16 * capacity + 8 * part_count,
        capacity,
    )
