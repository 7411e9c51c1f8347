"""The Array API standard's names that NumPy's own don't cover."""

__all__: list[str] = []
