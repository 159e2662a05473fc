"""XPPAUT's .ode files, which are parsed and never run."""

from evolbrian.model.xpp.translation import Translation, translate

__all__ = ["Translation", "translate"]
