"""Circuits on the device, beside Brian2's own modes, ANNarchy and NEST."""
