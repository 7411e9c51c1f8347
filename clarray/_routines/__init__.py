"""NumPy's functions, composed from the primitives."""
