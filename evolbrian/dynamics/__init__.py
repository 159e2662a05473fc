"""Equilibria, bifurcations and spiking diagrams, derived from the equations that are simulated.

The public names are exported by `evolbrian`. Nothing is imported here, so that a continuation
does not wait for xarray and the simulator to load.
"""
