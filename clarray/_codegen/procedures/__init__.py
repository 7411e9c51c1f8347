"""The launches of the kernels in kernels/ that order and count: one module for each job."""
