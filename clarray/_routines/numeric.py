"""Comparisons and other elementwise functions that are made of ufuncs."""

__all__: list[str] = []
