"""Counting the values in each bin, and adding up their weights."""

from functools import lru_cache
from typing import NamedTuple

from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._dtypes import DType
from clarray._layout import Shape
from clarray._rounding import ceil_div
from clarray._target import Target

MAX_WEIGHTS = 1 << 32
"""`sums` takes fewer than this, which leaves room for their carries."""

_GROUPS_PER_UNIT = 8
# The bytes of local memory that bins may take. Less of it leaves room for more groups.
_ROOMS, _PTX_ROOMS = (15 << 10,), (15 << 10, 47 << 10)
_COUNT_BYTES, _LOCAL_SUM_BYTES, _SUM_BYTES = 4, 20, 16
# Longs, in the two cache lines that a CPU fetches together.
_PITCH_MULTIPLE = 16


class Binning(NamedTuple):
    """`length` values that each fall in one of `bins`, or in none."""

    dtype: DType
    length: int
    bins: int
    edges: DType | None = None
    """The dtype of the bins' edges, in which values are compared. With none they are numbers."""

    @property
    def names(self) -> dict[str, int | str]:
        flags = {"HAS_EDGES": self.edges is not None, "IS_FLOAT": self.compared_as.kind == "f"}
        return {"Source": scalar_type(self.dtype), **flags}

    @property
    def compared_as(self) -> DType:
        return self.dtype if self.edges is None else self.edges


@lru_cache(maxsize=256)
def count(work: Binning, target: Target) -> Procedure:
    """For a GPU. Takes the values and any edges, and gives an int64 for each bin."""
    builder = Builder(target, 1 if work.edges is None else 2)
    builder.launch(
        "bins count",
        work.compared_as,
        {"values": 0, "edges": 1, "counts": parts.clear(builder, builder.out, 8 * work.bins)},
        {"length": work.length, "bins": work.bins},
        _items(work, target),
        0,
        LOCAL_BINS=_local_bins(work.bins, _COUNT_BYTES, target),
        MAY_CARRY=work.length >= parts.NARROW_LIMIT,
        **work.names,
        **parts.group_names(target),
    )
    return builder.finish("count")


@lru_cache(maxsize=256)
def sums(work: Binning, weights: DType, dtype: DType, target: Target) -> Procedure:
    """For a GPU. Takes numbers and real weights, and gives each bin's sum in `dtype`."""
    builder, nbytes, is_float = Builder(target, 2), _SUM_BYTES * work.bins, dtype.kind == "f"
    bins = parts.clear(builder, builder.scratch(nbytes), nbytes)
    for finds_peaks in (True, False)[not is_float :]:
        builder.launch(
            "sums sums_add",
            dtype,
            {"numbers": 0, "weights": 1, "bins": bins},
            {"length": work.length, "count": work.bins},
            _items(work, target),
            0,
            Source=scalar_type(work.dtype),
            Weight=scalar_type(weights),
            LOCAL_BINS=_local_bins(work.bins, _LOCAL_SUM_BYTES, target),
            PEAKS=finds_peaks,
            IS_FLOAT=is_float,
            **parts.group_names(target),
        )
    buffers, numbers = {"bins": bins, "sums": builder.out}, {"count": work.bins}
    builder.launch("sums sums_finish", dtype, buffers, numbers, work.bins, IS_FLOAT=is_float)
    return builder.finish("sums")


def parts_shape(work: Binning, target: Target) -> Shape:
    """Of what `count_parts` gives: a row for each part, which begins with its bins."""
    pitch = (ceil_div(work.bins, _PITCH_MULTIPLE) + 1) * _PITCH_MULTIPLE
    return max(min(target.compute_units, work.length // pitch), 1), pitch


@lru_cache(maxsize=256)
def count_parts(work: Binning, weights: DType | None, dtype: DType, target: Target) -> Procedure:
    """For a CPU. Takes the values, any edges and any weights, and adds up in `dtype`."""
    builder = Builder(target, 1 + (work.edges is not None) + (weights is not None))
    count, pitch = parts_shape(work, target)
    builder.launch(
        "bins count_parts",
        work.compared_as,
        {"values": 0, "edges": 1, "weights": builder.out - 1, "sums": builder.out},
        {"length": work.length, "bins": work.bins}
        | {"span": ceil_div(work.length, count), "pitch": pitch},
        count,
        1,
        Sum=scalar_type(dtype),
        Weight=scalar_type(dtype if weights is None else weights),
        WEIGHTED=weights is not None,
        **work.names,
    )
    return builder.finish("count")


def _items(work: Binning, target: Target) -> int:
    """Enough to fill the device, and for each group's counts to fit 32 bits."""
    groups = max(_GROUPS_PER_UNIT * target.compute_units, ceil_div(work.length, parts.MAX_SPAN))
    return min(groups * target.group_size, ceil_div(work.length, 8))


def _local_bins(bins: int, bin_bytes: int, target: Target) -> int:
    rooms = _PTX_ROOMS if target.has_ptx else _ROOMS
    return next((room // bin_bytes for room in rooms if bins * bin_bytes <= room), 0)
