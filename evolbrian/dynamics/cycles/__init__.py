"""Periodic orbits, smooth or with resets: how they are found, followed and used."""
