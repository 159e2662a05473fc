"""A NIR graph as a network: each node of neurons is a layer, and what lies between is merged."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from evolbrian.conversion.nir.conventions import Convention, settle
from evolbrian.conversion.nir.delays import Delays
from evolbrian.conversion.nir.neurons import MODELS, make_neuron
from evolbrian.conversion.pooling import average_pool
from evolbrian.conversion.signal import Signal, trace
from evolbrian.conversion.spatial import convolve, mix_axis, same_padding
from evolbrian.errors import ModelError
from evolbrian.isolated import open_nir
from evolbrian.networks import INPUT, AveragePool, Conv, Layer, Network


def is_graph(source: Any) -> bool:
    nir = sys.modules.get("nir")
    return nir is not None and isinstance(source, nir.NIRGraph)


def read_nir(
    source: Any, dt: Any = None, library: str | None = None, reset: str | None = None
) -> Network:
    graph = source if is_graph(source) else open_nir(source)
    wiring = _Wiring(graph)
    convention = settle(wiring.nodes, graph.metadata, library, dt, reset)
    shape = tuple(map(int, np.ravel(wiring.nodes[wiring.input].input_type["input"])))
    return trace(shape, lambda signal: _Builder(wiring, signal, convention).network(), False)


def _kind(node: Any) -> str:
    return type(node).__name__


class _Wiring:
    """A graph's nodes and edges with its subgraphs opened, and its neurons in running order."""

    def __init__(self, graph: Any) -> None:
        self.nodes: dict[str, Any] = {}
        self.sources: dict[str, list[str]] = defaultdict(list)
        self.targets: dict[str, list[str]] = defaultdict(list)
        self._add(graph, "")
        self.input, self.output = (_only(graph, kind, "") for kind in ("Input", "Output"))
        for name in (self.sources.keys() | self.targets.keys()) - self.nodes.keys():
            raise ModelError(f"An edge names the node {name!r}, which the graph does not have.")
        order = self._running_order()
        if self.output not in order:
            raise ModelError("No path leads from the input to the output.")
        self.populations = [name for name in order if _kind(self.nodes[name]) in MODELS]
        for name in self.nodes.keys() - set(order):
            if self.targets[name]:
                raise ModelError(f"No path leads from the input to the node {name!r}.")

    def _add(self, graph: Any, prefix: str) -> None:
        def port(name: str, kind: str) -> str:
            inner = graph.nodes.get(name)
            suffix = f".{_only(inner, kind, name)}" if _kind(inner) == "NIRGraph" else ""
            return prefix + name + suffix

        for name, node in graph.nodes.items():
            if _kind(node) == "NIRGraph":
                self._add(node, f"{prefix}{name}.")
            else:
                self.nodes[prefix + name] = node
        for edge in graph.edges:
            source, target = port(edge[0], "Output"), port(edge[1], "Input")
            self.sources[target].append(source)
            self.targets[source].append(target)

    def _running_order(self) -> list[str]:
        """Reverse depth-first order, in which only an edge that closes a loop points back."""
        finished, seen = [], {self.input}
        path = [(self.input, iter(sorted(self.targets[self.input])))]
        while path:
            name, targets = path[-1]
            if (target := next((item for item in targets if item not in seen), None)) is None:
                finished.append(name)
                path.pop()
            else:
                seen.add(target)
                path.append((target, iter(sorted(self.targets[target]))))
        return finished[::-1]


def _only(graph: Any, kind: str, where: str) -> str:
    names = [name for name, node in graph.nodes.items() if _kind(node) == kind]
    if len(names) != 1:
        raise ModelError(f"{where or 'The graph'} must have one {kind} node, but has {names}.")
    return str(names[0])


class _Builder:
    def __init__(self, wiring: _Wiring, source: Signal, convention: Convention) -> None:
        self.wiring, self.draft, self.convention = wiring, source.draft, convention
        self.delays = Delays(self.draft, convention.dt)
        #: The output of the input node and of each node of neurons that has its layer.
        self.spikes = {wiring.input: source}

    def network(self) -> Network:
        names = self.wiring.populations
        for name in names:
            self._declare(name, self._input_of(name, {}))
        result = self._input_of(self.wiring.output, {})
        assert result is not None
        nodes, nir = {name: self.wiring.nodes[name] for name in names}, sys.modules["nir"]
        spikes = self.delays.without(result)
        last = spikes.only_layer() if spikes.is_in_order else None
        if last is None:  # weights lead straight to the output, so their sum is the result
            nodes[self.wiring.output] = nir.I(np.ones(1))
        elif last != next(reversed(self.draft.layers), None) or spikes is not result:  # a relay
            nodes[self.wiring.output] = nir.IF(r=np.full(1, 1.001), v_threshold=np.ones(1))
        if self.wiring.output in nodes:
            self._declare(self.wiring.output, result)
        for name, node in nodes.items():
            with self._blaming(name):
                layer = self._layer(name, node)
            self.draft.layers[layer.name] = layer
        known = {key: getattr(self.convention, key) for key in ("library", "subtracts_as")}
        return self.draft.network(spiking=True, **known)

    def _declare(self, name: str, forward: Any) -> None:
        """Fix a layer's shape from its forward input, so that loops can read it."""
        with self._blaming(name):
            layer = f"{name} layer" if name == INPUT else name
            self.spikes[name] = forward.as_layer(layer)

    def _layer(self, name: str, node: Any) -> Layer:
        layer = self.spikes[name].only_layer()
        shape, total = self.draft.shapes[str(layer)], self._input_of(name, {})
        assert total is not None
        total = total if total.offset.shape == shape else total.flattened()
        # A bias is a current of the neuron, so that it does not scale with an input rate.
        connections = self.draft.connections(total.terms, np.zeros_like(total.offset))
        if connections is None or total.offset.shape != shape:
            raise ModelError("a dense loop into convolutional neurons is not supported.")
        convention = self.convention
        if name == self.wiring.output:  # a node of ours, which follows no library's unit or reset
            kept = "sinabs" if convention.library == "sinabs" else None
            convention = Convention(kept, kept, "value", convention.dt, 1, has_rates=False)
        neuron = make_neuron(node, total.offset, convention, name)
        return Layer(*self.delays.resolved(connections), name=layer, neuron=neuron)

    def _input_of(self, name: str, known: dict[str, Any]) -> Signal | None:
        """The sum that a node gets from those neurons that have a layer by now."""
        parts = [self._output_of(source, known) for source in self.wiring.sources[name]]
        ready = [part for part in parts if part is not None]
        with self._blaming(name):
            return reduce(Signal.plus, ready) if ready else None

    def _output_of(self, name: str, known: dict[str, Any]) -> Signal | None:
        node = self.wiring.nodes[name]
        if name == self.wiring.input or _kind(node) in MODELS:
            if _kind(node) in ("I", "LI", "CubaLI") and self.wiring.targets[name] != [
                self.wiring.output
            ]:
                raise ModelError(f"{_kind(node)} node {name!r} has no spikes to pass on.")
            return self.spikes.get(name)
        if known.get(name) is ...:
            raise ModelError(f"The loop through the node {name!r} has no neurons.")
        if name not in known:
            known[name] = ...
            signal = self._input_of(name, known)
            with self._blaming(name):
                if signal is not None and _kind(node) == "Delay":
                    seconds = np.asarray(node.delay, float) * self.convention.time_unit
                    known[name] = self.delays.applied(signal, seconds)
                else:
                    known[name] = signal and _through(node, signal)
        return known[name]  # type: ignore[no-any-return]

    @contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, IndexError) as error:
            kind = _kind(self.wiring.nodes[name])
            raise ModelError(f"Cannot convert {kind} node {name!r}: {error}") from None


def _through(node: Any, signal: Signal) -> Signal:
    kind = _kind(node)
    if kind in ("Input", "Output"):
        return signal
    if kind == "Scale":
        return signal.scaled(node.scale)
    if kind == "Flatten":
        start, end = (int(axis) % len(signal.shape) for axis in (node.start_dim, node.end_dim))
        return signal.reshaped(*signal.shape[:start], -1, *signal.shape[end + 1 :])
    if kind in ("Affine", "Linear"):
        weights = np.reshape(node.weight, np.shape(node.weight)[-2:])
        is_flat = signal.view.size == weights.shape[1]
        product = signal.multiplied(weights) if is_flat else mix_axis(signal, weights, -1)
        return product.shifted(getattr(node, "bias", 0))
    if kind == "Conv1d":
        series = _convolved(node, signal.reshaped(-1, 1, signal.shape[-1]), node.weight[:, :, None])
        return series.reshaped(len(node.weight), -1)
    if kind in ("Conv2d", "SumPool2d", "AvgPool2d"):
        maps = signal.reshaped(-1, *signal.shape[-2:])
        if kind == "Conv2d":
            return _convolved(node, maps, node.weight)
        pool = AveragePool(node.kernel_size, stride=node.stride, padding=node.padding)
        return average_pool(maps, replace(pool, divisor=1) if kind == "SumPool2d" else pool)
    raise ModelError("this kind of node is not supported.")


def _convolved(node: Any, maps: Signal, weights: np.ndarray) -> Signal:
    def pair(value: Any, across_rows: int) -> Any:
        return (across_rows, *np.ravel(value)) if _kind(node) == "Conv1d" else value

    stride, dilation = pair(node.stride, 1), pair(node.dilation, 1)
    if not isinstance(node.padding, str):
        padding = pair(node.padding, 0)
    elif node.padding == "same":
        padding = same_padding(maps.shape[1:], weights.shape[2:], stride, dilation)
    else:
        padding = 0
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": node.groups}
    return convolve(maps, Conv(weights, bias=node.bias, **geometry))
