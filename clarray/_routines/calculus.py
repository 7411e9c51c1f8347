"""Differences, interpolation, convolution and polynomials."""

__all__: list[str] = []
