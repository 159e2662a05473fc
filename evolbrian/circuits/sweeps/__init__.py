"""`simulate` for a Brian2 `Network`: many trials, each on its own copy of the arrays."""
