"""What the planner and the code generator know of a device."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Choice: TypeAlias = Mapping[str, int]
"""Values for some of a kernel's parameters. The rest keep their defaults."""


@dataclass(frozen=True, eq=False)
class Tuning:
    """What the tuner chose. Never changed but replaced, so that cached plans are made anew."""

    choices: Mapping[str, Mapping[str, Choice]]
    """By kernel, then by size class."""


UNTUNED = Tuning({})


class Target(NamedTuple):
    is_gpu: bool
    """Picks the schedule: many small work-items in groups, or a few that loop over vectors."""
    compute_units: int = 1
    lanes: int = 16
    """The width of every vector in a CPU kernel."""
    group_size: int = 256
    """Work-items to a group in a GPU kernel: a power of two."""
    local_bytes: int = 32 << 10
    parameter_bytes: int = 1024
    has_float64: bool = True
    has_ptx: bool = False
    """Whether kernels may use NVIDIA's inline assembly."""
    capability: int = 0
    """NVIDIA's compute capability, as 90 for 9.0, which says what that assembly may hold."""
    has_fast_doubles: bool = False
    """Whether its tensor cores multiply float64 as fast as its other units multiply float32."""
    attributes: str = ""
    """Source text that goes before each kernel."""
    tuning: Tuning = UNTUNED
