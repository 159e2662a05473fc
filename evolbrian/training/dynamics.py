"""A group's step as a JAX function, read from the very code that Brian2 compiles for it."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brian2 import DEFAULT_CONSTANTS
from brian2.core.namespace import DEFAULT_UNITS

from evolbrian.codegen.fusion import Block
from evolbrian.codegen.step import StepCode
from evolbrian.model import Neuron
from evolbrian.model.coupling import mean_of_others
from evolbrian.model.syntax import parse_expression
from evolbrian.training.interpreter import Interpreter, is_number

_STEEPNESS = 3
_OUTPUTS = ("_fired", "_summed")
_CONSTANTS = {name: float(unit) for name, unit in DEFAULT_UNITS.items()} | {
    name: float(constant.value) for name, constant in DEFAULT_CONSTANTS.items()
}

type Values = dict[str, Any]


def smooth_step(margin: Any) -> Any:
    """Its slope, 1 / (1 + 3 |margin|)^2, stands in for that of the threshold."""
    return 0.5 + margin / (1 + _STEEPNESS * abs(margin))


@jax.custom_jvp
def _spike(holds: jax.Array, margin: jax.Array) -> jax.Array:
    return holds.astype(margin.dtype)


@_spike.defjvp
def _spike_slope(primals: Any, tangents: Any) -> Any:
    return _spike(*primals), tangents[1] / (1 + _STEEPNESS * abs(primals[1])) ** 2


class Code:
    """Fused code: temporaries, and the variables that they are stored in at the end."""

    def __init__(self, block: Block) -> None:
        self.lines, self.stored = (
            {name: ast.parse(code, mode="eval").body for name, code in table.items()}
            for table in (block.lines, block.stores)
        )


class Dynamics:
    """One layer, or the input neurons.

    The spike does not pass a gradient on through the reset.

    Args:
        fixed: The values that the code reads. Single values are Python numbers.
        inlets: The variables that synapses add to.
    """

    def __init__(
        self,
        neuron: Neuron,
        code: StepCode,
        fixed: Values,
        inlets: Sequence[str] = (),
    ) -> None:
        self.neuron, self._start, self._step = neuron, Code(code.start), Code(code.advance)
        self._fixed: Values = _CONSTANTS | fixed
        self._inlets = inlets
        self._variables = [name for name in self._step.stored if name not in _OUTPUTS]
        self._widths = self._distances_to_threshold()

    def start(self, given: Values) -> Values:
        """The values at the start of a trial. `given` comes before the fixed values."""
        values = Interpreter(self._start.lines, self._fixed | self._at(0) | given)
        started = {name: values.evaluate(node) for name, node in self._start.stored.items()}
        return {name: value for name, value in started.items() if name not in _OUTPUTS}

    def carried(self, start: Values, given: Values, shape: tuple[int, int], dtype: Any) -> Values:
        """Arrays for the variables that do change. `given` is as for a step."""
        state = {
            name: jnp.broadcast_to(jnp.asarray(start[name], self._type(name, dtype)), shape)
            for name in self._variables
        }
        inputs = dict.fromkeys(self._inlets, jnp.zeros(shape, dtype))
        after = self._advance(state, start | given, inputs, jnp.asarray(0))
        return {
            name: value
            for name, value in state.items()
            if not is_number(new := after.evaluate(self._step.stored[name]))
            or not is_number(start[name])
            or new != start[name]
        }

    def step(
        self, state: Values, given: Values, inputs: Values, number: Any, is_smooth: bool = False
    ) -> tuple[Values, Any, Any]:
        """The next state, the spikes, and what the readout sums if that is not the spikes."""
        values, stored = self._advance(state, given, inputs, number), self._step.stored
        widths = iter(self._widths)

        def threshold(holds: Any, margin: Any) -> Any:
            if (width := next(widths, None)) is None or not isinstance(margin, jax.Array):
                return holds * 1.0
            return smooth_step(margin / width) if is_smooth else _spike(holds, margin / width)

        spikes = values.degree(stored["_fired"], threshold)
        following = {
            name: jnp.broadcast_to(jnp.asarray(values.evaluate(stored[name]), old.dtype), old.shape)
            for name, old in state.items()
        }
        summed = values.evaluate(stored["_summed"]) if "_summed" in stored else spikes
        return following, spikes, summed

    def _advance(self, state: Values, given: Values, inputs: Values, number: Any) -> Interpreter:
        values = self._fixed | given | state | self._at(number) | {"_summed": 0.0}
        for mean, variable in self.neuron.cluster_means.items():
            if variable in state:
                values[mean] = mean_of_others(state[variable], self.neuron.cluster_size)
        for name, added in inputs.items():
            values[name] = (
                added if is_number(values[name]) and not values[name] else values[name] + added
            )
        return Interpreter(self._step.lines, values)

    def _at(self, number: Any) -> Values:
        return {"t_in_timesteps": number, "t": number * self._fixed["_dt"]}

    def _type(self, name: str, dtype: Any) -> Any:
        equation = self.neuron.equations.get(name)
        is_flag = name == "not_refractory" or (equation and equation.var_type == "boolean")
        return bool if is_flag else dtype

    def _distances_to_threshold(self) -> list[float]:
        """How far a neuron starts from each inequality of its threshold, which sets the scale of
        the surrogate slope whatever the units are."""
        keys = dict.fromkeys(("_key_a", "_key_b"), np.zeros((1, 1), np.int32))
        start = self.start(keys)
        names = {"i": self._fixed["_neuron_idx"], "N": len(self._fixed["_neuron_idx"])}
        values = _Plain(self.neuron, self._fixed | start | self._at(0) | names)
        distances: list[float] = []

        def measure(holds: Any, margin: Any) -> Any:
            distances.append(float(np.mean(np.abs(margin))) or 1.0)
            return holds * 1.0

        values.degree(parse_expression(str(self.neuron.threshold)), measure)
        return distances


class _Plain(Interpreter):
    """Reads a model's own expressions, with each random number at its mean."""

    def __init__(self, neuron: Neuron, given: Mapping[str, Any]) -> None:
        equations = neuron.equations
        lines = {
            name: parse_expression(equations[name].expr.code) for name in equations.subexpr_names
        }
        others = {name: value for name, value in given.items() if name not in lines}
        super().__init__(lines, others | {"dt": given["_dt"]})

    def call(self, name: str, *arguments: Any) -> Any:
        means = {"rand": 0.5, "randn": 0.0}
        return means[name] if name in means else super().call(name, *arguments)
