"""A spiking network over a whole trial, as one differentiable JAX function."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evolbrian.classification.encoders import EVENTS, SEQUENCE, encoder
from evolbrian.classification.plan import summed_readout
from evolbrian.classification.protocol import Protocol
from evolbrian.codegen.step import Frame, step_of
from evolbrian.engine.population import model_values
from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.networks import INPUT, Connection, Layer, MaxPool, Network
from evolbrian.synapses.layer import plan_layers
from evolbrian.synapses.wiring import to_neurons, to_shape
from evolbrian.training.connections import apply
from evolbrian.training.dynamics import Dynamics, Values
from evolbrian.training.learnables import Learn, Learnables


class Course(NamedTuple):
    spikes: dict[str, jax.Array]  # by layer: (steps, trials, neurons), numbered as in Brian2
    readout: jax.Array  # what the readout sums, as (steps, trials, classes)


class Unrolled:
    """Each layer runs all its steps before the next, so that its input is one large product.
    Only layers that recurrent connections tie together advance step by step."""

    def __init__(
        self, network: Network, protocol: Protocol, learn: Learn = (), dtype: Any = np.float32
    ) -> None:
        self.network, self.protocol, self.dtype = network, protocol, dtype
        source = encoder(protocol.input)
        plans = plan_layers(network, protocol.neurons, protocol.dt, analog_input=source is None)
        self.plans, self._is_analog = {plan.name: plan for plan in plans}, source is None
        # Random calls are numbered as in `classify`, so that a seed gives both the same noise.
        self._sites = itertools.count()
        self.dynamics: dict[str, Dynamics] = {}
        if source is not None:
            self.dynamics[INPUT] = self._dynamics(INPUT, source, Frame(network.size(INPUT)), [])
        for plan in plans:
            counters = summed_readout(protocol.readout) if plan is plans[-1] else {}
            frame = replace(plan.frame(), counters=counters)
            inlets = [inlet.variable for inlet in plan.inlets.values()]
            self.dynamics[plan.name] = self._dynamics(plan.name, plan.tiled(1), frame, inlets)
        self.learnables = Learnables(network, protocol.neurons, learn)

    def _dynamics(self, name: str, neuron: Neuron, frame: Frame, inlets: list[str]) -> Dynamics:
        fixed: Values = {
            key.partition(".")[2]: values.item() if values.size == 1 else values.astype(self.dtype)
            for key, values in model_values(neuron, "").items()
        }
        fixed |= {
            "_dt": self.protocol.dt,
            "bias_rate": self.protocol.rate,
            "_neuron_idx": np.arange(self.network.size(name), dtype=np.int32),
        }
        code = step_of(neuron, replace(frame, outputs={"_fired": ("_spiked", bool)}), self._sites)
        return Dynamics(neuron, code, fixed, inlets)

    def __call__(self, tree: Any, x: Any, keys: Any, is_smooth: bool = False) -> Course:
        """`x` is (trials, *input shape), with steps as a second axis for events and sequences.
        `keys` are the (2, trials) words that fix each trial's noise."""
        noise = dict(zip(("_key_a", "_key_b"), jnp.asarray(keys)[:, :, None], strict=True))
        spikes = {INPUT: self._input(jnp.asarray(x, self.dtype), noise)}
        for block in self._blocks():
            fired, readout = self._run(block, tree, spikes, noise, is_smooth)
            spikes |= fired
        shape = self.network.shapes[self.network.output.name]
        return Course(spikes, to_shape(readout, shape).reshape(readout.shape))

    def _input(self, x: jax.Array, noise: Values) -> jax.Array:
        """As (steps, trials, inputs). Constant input has one step, which stands for all."""
        steps = self.protocol.steps
        if self.protocol.input in (EVENTS, SEQUENCE):
            x = x.reshape(*x.shape[:2], -1)[:, :steps].swapaxes(0, 1)
            return jnp.pad(x, ((0, steps - len(x)), (0, 0), (0, 0)))
        x = x.reshape(len(x), -1)
        if self._is_analog:
            return x[None]
        given = noise | {"p": x * self.dtype(self.protocol.rate * self.protocol.dt)}
        fire = jax.vmap(lambda number: self.dynamics[INPUT].step({}, given, {}, number)[1])
        return jax.lax.stop_gradient(fire(jnp.arange(steps))).astype(self.dtype)

    def _blocks(self) -> Iterator[tuple[Layer, ...]]:
        layers, names = self.network.layers, list(self.network.shapes)[1:]
        first = reach = 0
        for number, layer in enumerate(layers):
            sources = [str(item.source) for item in layer.connections if item.source != INPUT]
            reach = max([reach, number, *map(names.index, sources)])
            if reach == number:
                yield layers[first : number + 1]
                first = number + 1

    def _run(
        self, block: tuple[Layer, ...], tree: Any, spikes: Values, noise: Values, is_smooth: bool
    ) -> tuple[Values, jax.Array]:
        trials = spikes[INPUT].shape[1]
        shapes = {layer.name: (trials, self.network.size(layer.name)) for layer in block}
        givens, states, streams = {}, {}, {}
        for layer in block:
            name, dynamics = layer.name, self.dynamics[layer.name]
            steady, streams[name] = self._from_earlier_blocks(layer, tree[name], spikes)
            learned = self.learnables.model_values(name, tree)
            start = dynamics.start(noise | learned)
            givens[name] = noise | learned | steady | start
            first_biases = {key: values[0] for key, values in streams[name][0].items()}
            states[name] = dynamics.carried(
                start, givens[name] | first_biases, shapes[name], self.dtype
            )
        # Recurrent connections read the spikes of the step before.
        sources = {str(item.source) for layer in block for item in layer.connections}
        latest = {name: jnp.zeros(shapes[name], self.dtype) for name in sources & shapes.keys()}

        @jax.checkpoint  # to compute a step again is quicker than to store all its parts
        def step(carry: Any, now: Any) -> Any:
            (states, latest), (number, streams) = map(dict, carry), now
            fired = {}
            for layer in block:
                name, (biases, inputs) = layer.name, map(dict, streams[layer.name])
                for item, weights in zip(layer.connections, tree[name]["weights"], strict=True):
                    if item.source in shapes:
                        sent = self._send(layer, item, weights, latest[str(item.source)][None])[0]
                        _add(inputs, self.plans[name].inlets[item.inlet].variable, sent)
                states[name], *outputs = self.dynamics[name].step(
                    states[name], givens[name] | biases, inputs, number, is_smooth
                )
                fired[name], readout = (
                    jnp.broadcast_to(item, shapes[name]).astype(self.dtype) for item in outputs
                )
                if name in latest:
                    latest[name] = fired[name]
            return (states, latest), (fired, readout)

        return jax.lax.scan(step, (states, latest), (jnp.arange(self.protocol.steps), streams))[1]

    def _from_earlier_blocks(
        self, layer: Layer, own: Any, spikes: Values
    ) -> tuple[Values, tuple[Values, Values]]:
        """The biases that hold for all steps, and the biases and inputs of each step."""
        plan = self.plans[layer.name]
        biases: Values = {}
        inputs: Values = {}
        for item, weights, bias in zip(
            layer.connections, own["weights"], own["biases"], strict=True
        ):
            inlet = plan.inlets[item.inlet]
            if bias is not None:
                spread = self.learnables.per_neuron(layer.name, bias) * plan.scale(item.inlet)
                _add(biases, inlet.bias, spread[None, None])
            if item.source in spikes:
                sent = self._send(layer, item, weights, spikes[str(item.source)])
                if item.source == INPUT and self._is_analog:
                    _add(biases, inlet.bias, sent)
                else:
                    _add(inputs, inlet.variable, sent)
            elif isinstance(item, MaxPool):
                raise ModelError(
                    f"Training cannot follow the max pooling in the loop of {layer.name!r}."
                )
        steady = {name: biases.pop(name)[0] for name in list(biases) if len(biases[name]) == 1}
        return steady, (biases, inputs)

    def _send(self, layer: Layer, connection: Connection, weights: Any, fired: Any) -> jax.Array:
        """What (steps, trials, neurons) of the source add to the layer."""
        source = str(connection.source)
        # Max pooling passes on a spike when the highest count in its window rises.
        counts = isinstance(connection, MaxPool) and not (source == INPUT and self._is_analog)
        x = jnp.cumsum(fired, axis=0) if counts else fired
        x = to_shape(x.reshape(-1, x.shape[2]), self.network.shapes[source], source != INPUT)
        sent = to_neurons(apply(connection, weights, x), self.network.shapes[layer.name])
        sent = sent.reshape(*fired.shape[:2], -1) * self.plans[layer.name].scale(connection.inlet)
        return jnp.diff(sent, axis=0, prepend=0) if counts else sent


def _add(table: Values, name: str, value: Any) -> None:
    table[name] = table[name] + value if name in table else value
