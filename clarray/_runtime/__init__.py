"""Devices, memory and programs. Every call to pyopencl is in this package."""
