"""Counting values in bins."""

__all__: list[str] = []
