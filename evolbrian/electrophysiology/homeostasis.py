"""Evol's plastic gain for any model, with a target rate in Hz and a time scale in seconds.

Once `eps` has faded, Eq. 7 raises the gain in proportion to the input, and lowers it at each spike
in proportion to the input of that moment. Here its rate of learning is `E/tau` over the running
mean of the input, so that it needs no scale factor, and `tau` holds at any drive.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from brian2 import Hz, Quantity, second
from brian2.utils.stringtools import get_identifiers

from evolbrian.electrophysiology.preparation import Preparation, without_noise
from evolbrian.errors import ModelError, SettingError, check_choice, unknown_name
from evolbrian.forms import Model, Values, as_neuron, counting_spikes
from evolbrian.model import Neuron
from evolbrian.model.ports import Port, connect, extend, rewritten
from evolbrian.model.quantities import as_quantity, positive_setting, unit_name
from evolbrian.model.values import start_value
from evolbrian.simulation import simulate

# The input at a spike is above its mean, so under noise Eq. 7 settles below its set point. Our
# extension weights by the running mean too, which gives 1 as long as there is any input.
_WEIGHTED = {"mean": "input_mean", "momentary": "{total}"}
_RULE = """
dE/dt = E*input_weight/tau_E : 1
dinput_mean/dt = 4*(abs({total}) - input_mean)/tau_E : {unit}
input_weight = clip(({weighted} + {floor})/(input_mean + 1e-30*{unit}), -10, 10) : 1
"""
_AVERAGED = """
dE/dt = E*(1 - response/target_rate)/tau_E : 1
drate/dt = (response - rate)/tau_rate : hertz
response = target_rate*(E*(I + J*rate)/I_target)**exponent : hertz
"""
_POINTS, _REPEATS, _SPIKES = 16, 32, 60


def homeostatic(
    model: Model,
    rate: Any,
    tau: Any = 10 * second,
    *,
    inputs: str | Sequence[str] = "I",
    weighting: str = "mean",
    threshold: str | None = None,
) -> Neuron:
    """The model with a gain `E` on its input, which adapts until the neuron fires at `rate`.

    If the model fires with no input, the gain also scales what drives it then, `standing_drive`.

    Args:
        rate: The parameter `target_rate`.
        tau: The parameter `tau_E`: the time in which the gain of a silent neuron grows e-fold.
        inputs: The parameters or variables that the gain scales, such as `["ge", "gi"]`.
        weighting: "momentary" weights a spike by the input of its moment, as the paper does.
            "mean", our extension, weights it by the running mean, and meets `rate` under noise.
        threshold: What counts as a spike in a model that does not say.

    Example:
        >>> homeostatic("adex", 5 * Hz).states
        ('v', 'w', 'E', 'input_mean')
    """
    neuron = counting_spikes(model if isinstance(model, Neuron) else as_neuron(model), threshold)
    if neuron.threshold is None:
        raise ModelError(f"{neuron.name} has no threshold. Give one, as in threshold='v > 0*mV'.")
    names = [inputs] if isinstance(inputs, str) else list(inputs)
    known = [*neuron.equations, *neuron.parameters]
    for name in set(names) - set(known):
        raise ModelError(f"{unknown_name('input', name, known)} Say with `inputs` what to scale.")
    if len(dimensions := {neuron.dimensions(name) for name in names}) != 1:
        raise ModelError(f"inputs must name one or more variables of one unit, not {names}.")
    total, unit = " + ".join(names), unit_name(dimensions.pop())
    weighted = _WEIGHTED[check_choice("weighting", weighting, _WEIGHTED)].format(total=total)
    standing = _standing_drive(neuron, names)
    floor = f"{1e-30 if standing else 0}*{unit}"
    rule = _RULE.format(total=total, unit=unit, weighted=weighted, floor=floor)
    values = {"target_rate": _text("rate", rate, Hz), "tau_E": _text("tau", tau, second), "E": 1}
    plastic = extend(neuron, rule, values)
    for potential, drive in standing.items():
        plastic = extend(plastic, "", {"standing_drive": drive})
        plastic = connect(plastic, [Port(potential, "(E - 1)*standing_drive")]).neuron
    scaled = {name: f"(E*{name})" for name in names}
    return plastic.derive(
        equations=rewritten(plastic, scaled, neuron.equations.names - set(names)),
        reset=f"{neuron.reset or ''}\nE *= exp(-input_weight/(target_rate*tau_E))",
        bounds={"E": (1e-3, 1e3)},
        constraints=[*neuron.constraints, "target_rate > 0", "tau_E > 0", "E > 0"],
        name=f"homeostatic {neuron.name}",
    )


def averaged_homeostasis(
    model: Model,
    rate: Any,
    tau: Any = 10 * second,
    *,
    tau_rate: Any,
    parameters: Values | None = None,
    **options: Any,
) -> Neuron:
    """The mean gain `E` and `rate` of a large network of `homeostatic(model, rate, tau)`.

    Each cell gets `I + J*rate`, where `rate` follows the population's firing with the time
    constant `tau_rate`, that of slow synapses. Near the target, the firing of a cell is taken as
    a power of its input. `I_target` and `exponent` are measured on `model`, which should have the
    noise that it would have in the network. `options` go to `simulate`.
    """
    cell = Preparation.of(model, parameters=parameters, **options)
    target = positive_setting("rate", rate, Hz)
    drive, exponent = _power_law(cell, target)
    needed = Quantity(drive, dim=cell.current.dimensions, force_quantity=True)
    own = cell.neuron.parameters[cell.input]
    return Neuron(
        _AVERAGED,
        parameters={
            "J": Quantity(0.0, dim=needed.dim * second.dim),
            "I": own if float(own) > 0 else needed,
            "I_target": needed,
            "exponent": exponent,
            "target_rate": _text("rate", rate, Hz),
            "tau_E": _text("tau", tau, second),
            "tau_rate": _text("tau_rate", tau_rate, second),
        },
        initial={"E": "I_target/(I + J*target_rate)", "rate": "target_rate"},
        bounds={"E": (0, None), "rate": (0 * Hz, None)},
        name=f"averaged homeostatic {cell.neuron.name}",
    )


def _text(name: str, value: Any, unit: Quantity) -> Any:
    """As text, so that results show it in Hz or seconds."""
    quantity = as_quantity(name, value, unit.dim, SettingError)
    return quantity if quantity.ndim else f"{float(quantity)!r}*{unit_name(unit.dim)}"


def _standing_drive(neuron: Neuron, inputs: list[str]) -> dict[str, Quantity]:
    """For a neuron that fires by itself, as CUBA's does: how fast its potential rises from its
    lowest. Without a share in that, no gain could bring its rate down."""
    watched = get_identifiers(neuron.threshold) & neuron.equations.diff_eq_names
    values: dict[str, Any] = neuron.parameters | neuron.initial
    one = neuron.with_parameters(**{n: v.ravel()[0] for n, v in values.items() if np.ndim(v)})
    silenced = {name: f"(0*{name})" for name in inputs}
    alone = without_noise(one.derive(equations=rewritten(one, silenced)))
    for potential in [name for name in neuron.states if name in watched][:1]:
        run = simulate(alone, 0.5 * second, record=potential, seed=0, progress=False)
        if (run.spike_times > 0.1).any():
            dimensions = neuron.dimensions(potential)
            lowest = Quantity(
                float(run[potential].sel(time=slice(0.1, None)).min()), dim=dimensions
            )
            rate = start_value(
                alone.with_parameters(**{potential: lowest}), alone.equations[potential].expr.code
            )
            return {potential: Quantity(abs(rate), dim=dimensions / second.dim)}
    return {}


def _power_law(cell: Preparation, target: float) -> tuple[float, float]:
    """The input at which the cell fires at `target`, and the slope there on logarithmic axes."""
    bare = cell.with_parameters(**{cell.input: 0})

    def rates(inputs: np.ndarray, spikes: float, repeats: int) -> np.ndarray:
        length = round(spikes / target, 2)
        sweep = {cell.input: cell.current.quantity(inputs)}
        run = bare.simulate(1.25 * length * second, sweep=sweep, repeats=repeats, record=[])
        return np.asarray((run.spike_times > length / 4).sum("spike").mean("repeat") / length)

    inputs = cell.usual_current * 2.0 ** np.arange(-6, 2)
    while (found := rates(inputs, 8, 4)).max() < 2 * target:
        if (inputs := inputs * 4)[-1] > 1e4 * cell.usual_current:
            raise ModelError(f"No input makes {cell.neuron.name} fire at {2 * target:g} Hz.")
    for spikes, repeats in ((8, 8), (_SPIKES, _REPEATS)):
        found = np.maximum.accumulate(found)
        low = max(int(np.searchsorted(found, target / 1.5)) - 1, 0)
        high = min(int(np.searchsorted(found, target * 1.5)), len(found) - 1)
        found = rates(inputs := np.linspace(inputs[low], inputs[high], _POINTS), spikes, repeats)
    is_near = (found > target / 2) & (found < target * 2)
    if is_near.sum() < 5 or not found.min() < target < found.max():
        raise ModelError(
            f"The rate of {cell.neuron.name} does not pass smoothly through {target:g} Hz as its "
            "input grows. Give it the noise that it would have in the network."
        )
    curve = np.polynomial.Polynomial.fit(np.log(found[is_near]), np.log(inputs[is_near]), 2)
    return float(np.exp(curve(np.log(target)))), float(1 / curve.deriv()(np.log(target)))
