"""Values and ranges from the command line, in the units that a model gives its parameters."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from evolbrian.errors import SettingError

if TYPE_CHECKING:
    from evolbrian.model import Neuron

set_option = click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Change a parameter; repeatable."
)


def value_of(neuron: "Neuron", name: str, text: str) -> Any:
    """A value with its own unit, or a bare number in the unit of the model."""
    from evolbrian.dynamics.units import check_known, given_axis
    from evolbrian.model.quantities import as_quantity

    check_known(neuron, name)
    value = as_quantity(name, text, error=SettingError)
    axis = given_axis(neuron, name)
    return axis.quantity(float(value) * axis.size) if value.is_dimensionless else value


def read_settings(
    neuron: "Neuron", settings: Iterable[str], read: Callable[..., Any] = value_of
) -> dict[str, Any]:
    values = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise SettingError(f"--set takes NAME=VALUE, not {setting!r}.")
        values[name] = read(neuron, name, text)
    return values
