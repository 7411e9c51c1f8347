"""`numpy.lib.stride_tricks`, whose functions here make views of ClArrays."""

from clarray._routines.strides import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
