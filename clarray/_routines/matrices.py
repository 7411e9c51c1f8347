"""Diagonals, triangles and grids."""

__all__: list[str] = []
