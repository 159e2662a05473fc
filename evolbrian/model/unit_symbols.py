"""Units as people write them: `uM/s`, where Brian2 says `metre ** -3 * second ** -1 * mole`."""

import math
import re
from functools import cache
from itertools import product
from typing import Any

from brian2 import (
    amp,
    coulomb,
    farad,
    joule,
    kelvin,
    meter,
    mmolar,
    mole,
    ohm,
    second,
    siemens,
    volt,
    watt,
)
from brian2.units.fundamentalunits import Dimension, get_dimensions

# Each symbol is a unit of SI; the molar is not, but the millimolar is. Earlier ones are preferred.
_ABOVE = {
    "1": 1,
    **{"V": volt, "A": amp, "S": siemens, "F": farad, "s": second, "Hz": 1 / second, "mM": mmolar},
    **{"ohm": ohm, "m": meter, "m^2": meter**2, "m^3": meter**3, "mol": mole, "K": kelvin},
    **{"C": coulomb, "J": joule, "W": watt, "ohm*m": ohm * meter, "V^2": volt**2},
    **{"ohm*m^2": ohm * meter**2, "A^2": amp**2},
}
_BELOW = {
    **{"s": second, "m^2": meter**2, "V": volt, "mM": mmolar, "A": amp, "m": meter},
    **{"m^3": meter**3, "mol": mole, "K": kelvin, "s^2": second**2, "V^2": volt**2},
}
_BASE = ("m", "kg", "s", "A", "K", "mol", "cd")
_PREFIXES = {-4: "p", -3: "n", -2: "u", -1: "m", 0: "", 1: "k", 2: "M"}
_SCALED = {"V": (-2, 0), "A": (-4, 0), "S": (-4, 0), "F": (-4, 0), "s": (-2, 0), "ohm": (0, 2)}
_NAMES = {"m": "meter", "kg": "kilogram", "K": "kelvin", "mol": "mole", "cd": "candle"}
_NAMES |= {"C": "coulomb", "J": "joule", "W": "watt"}


def _powers(unit: Any) -> tuple[float, ...]:
    return tuple(map(get_dimensions(unit).get_dimension, _BASE))


@cache
def _symbols() -> dict[tuple[float, ...], str]:
    """The shortest quotient for each dimension that has one."""
    powers = {symbol: _powers(unit) for symbol, unit in (_ABOVE | _BELOW).items()}
    found: dict[tuple[float, ...], str] = {}
    for count in range(3):
        for symbols in product(_ABOVE, *[_BELOW] * count):
            columns = zip(*(powers[symbol] for symbol in symbols), strict=True)
            found.setdefault(tuple(top - sum(rest) for top, *rest in columns), "/".join(symbols))
    return found


def si_symbol(dimensions: Dimension) -> str:
    """The SI unit, such as 'V', 'A/m^2' or 'mM/s'; '1' for none."""
    powers = _powers(dimensions)
    factors = zip(_BASE, powers, strict=True)
    spelt = (symbol if power == 1 else f"{symbol}^{power:g}" for symbol, power in factors if power)
    return _symbols().get(powers) or "*".join(spelt)


def as_expression(symbol: str) -> str:
    """A unit's symbol in the names that `parse_quantity` reads."""
    named = re.sub(r"[A-Za-z]+", lambda word: _NAMES.get(word[0], word[0]), symbol)
    return "*".join(named.split()).replace("^", "**")


def suitable_unit(dimensions: Dimension, typical: float) -> str:
    """A unit such as 'nS', 'uM/s' or 'uA/cm**2', in which `typical` (in SI) is a handy number."""
    above, *below = si_symbol(dimensions).split("/")
    usual = {"m^2": ("cm^2", 1e-4), "V": ("mV", 1e-3), "mM": ("uM", 1e-3), "A": ("nA", 1e-9)}
    typical = abs(typical) * math.prod(usual.get(symbol, ("", 1))[1] for symbol in below) or 1.0
    thousands = math.floor(math.log10(typical) / 3 + 1e-9)
    if above == "mM":
        above = _PREFIXES[min(max(thousands, -2), 0) - 1] + "M"
    elif above in _SCALED:
        lowest, highest = _SCALED[above]
        above = _PREFIXES[min(max(thousands, lowest), highest)] + above
    return as_expression("/".join([above, *(usual.get(part, (part,))[0] for part in below)]))
