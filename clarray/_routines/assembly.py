"""Joining, splitting, repeating and padding."""

__all__: list[str] = []
