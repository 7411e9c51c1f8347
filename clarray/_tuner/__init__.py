"""The tuner: it times other settings for kernels, and keeps those that are faster."""
