"""Rounding counts to whole steps, and to powers of two."""


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def ceil_power(number: int) -> int:
    """The least power of two that is not below it."""
    return 1 << max(number - 1, 0).bit_length()


def floor_power(number: int) -> int:
    """The greatest power of two that is not above it, or 1 for 0."""
    return 1 << max(number.bit_length() - 1, 0)
