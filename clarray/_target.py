"""What the planner and the code generator know of a device."""

from typing import NamedTuple


class Target(NamedTuple):
    is_gpu: bool
    """Picks the schedule: many small work-items in groups, or a few that loop over vectors."""
    compute_units: int = 1
    lanes: int = 16
    """The width of every vector in a CPU kernel."""
    group_size: int = 256
    """Work-items to a group in a GPU kernel: a power of two."""
    parameter_bytes: int = 1024
    has_float64: bool = True
    has_ptx: bool = False
    """Whether kernels may use NVIDIA's inline assembly."""
    attributes: str = ""
    """Source text that goes before each kernel."""
