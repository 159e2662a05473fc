"""Every feature, on a tiny, a usual and a ten-times input, cold and warm, beside its peer."""
