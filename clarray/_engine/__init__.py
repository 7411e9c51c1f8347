"""Records operations on a tape, plans them into kernels, and runs those."""
