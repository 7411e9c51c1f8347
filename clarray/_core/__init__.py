"""ClArray, and the primitive operations on the tensor handles that it wraps."""
