"""A model as mathematics: its exact derivatives, and the time step that resolves it."""
