"""Weighted averages and covariances."""

__all__: list[str] = []
