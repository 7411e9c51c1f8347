"""Products that sum over axes."""

__all__: list[str] = []
