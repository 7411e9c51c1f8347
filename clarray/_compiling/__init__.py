"""`clarray.compile`: trace a function once on the tape, then bind arrays and replay it."""
