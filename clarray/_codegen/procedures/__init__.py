"""The launches of the kernels in kernels/, apart from the matrix product's: a module a job."""
