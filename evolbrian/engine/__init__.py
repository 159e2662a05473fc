"""Runs batches of independent trials as Brian2 code objects, on any backend and many workers."""
