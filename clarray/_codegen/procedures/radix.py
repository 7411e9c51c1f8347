"""A stable radix sort of long rows, for items of up to 8 bytes."""

import numpy as np

from clarray import _ops as ops
from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder
from clarray._codegen.procedures import parts
from clarray._codegen.procedures.scan import Scan, add_scan
from clarray._dtypes import DType, real_part
from clarray._rounding import ceil_div

_DIGITS = 256
_SURVEYS_PER_UNIT = 8
# A chained sort's counts have 30 bits, with room for a tile of padding.
_MAX_CHAINED_LENGTH = 1 << 29
# A sort's state is words: which bytes vary, a ticket counter for each pass, and digits' totals.
_TICKETS_START, _TOTALS_START = 1, 32
# Items to a work-item, by the bytes that move for each. On an H100 larger tiles are quicker,
# until they leave too few registers.
_ITEMS = {4: 16, 8: 8, 12: 6, 16: 4}
_PTX_ITEMS = {4: 24, 8: 20, 12: 12, 16: 8}
# A smaller group takes a tile of this many all the same, since each tile counts every digit.
_MIN_GROUP = 128


def add_radix_sort(
    builder: Builder, dtype: DType, rows: int, length: int, is_tracked: bool
) -> None:
    """From input 0 to the output."""
    target, position = builder.target, parts.position_type(length)
    bits, group = np.dtype(f"u{dtype.itemsize}"), min(target.group_size, _DIGITS)
    moved_bytes = max(dtype.itemsize, 4) + is_tracked * position.itemsize
    tile = (_PTX_ITEMS if target.has_ptx else _ITEMS)[moved_bytes] * max(group, _MIN_GROUP)
    tiles = ceil_div(length, tile)
    is_chained = target.has_ptx and group == _DIGITS and length < _MAX_CHAINED_LENGTH
    names = parts.group_names(target) | _key_names(dtype)
    names |= {"Position": scalar_type(position), "CHAINED": is_chained}
    names |= {"TICKETS_START": _TICKETS_START, "TOTALS_START": _TOTALS_START}

    state_bytes = 4 * (_TOTALS_START + is_chained * rows * dtype.itemsize * _DIGITS)
    buffers = {
        "values": 0,
        "state": parts.clear(builder, builder.scratch(state_bytes), state_bytes),
    }
    wanted = ceil_div(_SURVEYS_PER_UNIT * target.compute_units, rows)
    span = parts.span_of(length, max(wanted, ceil_div(length, parts.MAX_SPAN)), tile)
    numbers = {"length": length, "span": span, "parts": ceil_div(length, span)}
    items = rows * numbers["parts"] * group
    builder.launch("radix radix_survey", bits, buffers, numbers, items, group, **names)

    # An argsort's values are scratch, and its result also serves the passes before the last.
    nbytes, table_bytes = rows * length * dtype.itemsize, rows * tiles * _DIGITS * position.itemsize
    buffers["first"] = builder.scratch(nbytes) if is_tracked else builder.out
    buffers["second"] = builder.scratch(nbytes)
    spare = builder.scratch(rows * length * position.itemsize) if is_tracked else builder.out
    counts = builder.scratch(table_bytes)
    ends = parts.clear(builder, counts, table_bytes) if is_chained else builder.scratch(table_bytes)
    counting = buffers | {"counts": counts}
    moving = buffers | {"ends": ends, "first_origins": builder.out, "second_origins": spare}
    mover = f"tally group radix {'radix_chain' if is_chained else ''} radix_move"
    over_tiles = Scan(ops.ADD, position, position, rows * _DIGITS, tiles, 1)
    names["TILE"] = tile
    for byte in range(dtype.itemsize):
        numbers, items = {"length": length, "tiles": tiles, "pass": byte}, rows * tiles * group
        if not is_chained:
            builder.launch("radix radix_count", bits, counting, numbers, items, group, **names)
            add_scan(builder, over_tiles, counts, None, ends)
        builder.launch(mover, bits, moving, numbers, items, group, TRACKED=is_tracked, **names)


def _key_names(dtype: DType) -> dict[str, int | str]:
    """What tells a kernel how to order the bits of this dtype."""
    real = real_part(dtype)
    infinity = int(np.array(np.inf, real).view(f"u{real.itemsize}")) if real.kind == "f" else 0
    flags = {"IS_PAIR": dtype.kind == "c", "IS_SIGNED": dtype.kind == "i"}
    return {"INFINITY_BITS": f"{infinity:#x}", **flags}
