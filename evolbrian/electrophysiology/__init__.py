"""The patch-clamp bench: recordings, measurements of cells and models, and fitting."""
