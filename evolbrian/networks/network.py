"""A network of layers, and its analog forward pass."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evolbrian.errors import DataError, ModelError, SettingError, unknown_name
from evolbrian.networks.connections import Connection, Conv, Dense, Layer, Target
from evolbrian.networks.files import Parts, read_parts, write_parts
from evolbrian.networks.outputs import OUTPUT_FUNCTIONS
from evolbrian.networks.windows import Shape, integers
from evolbrian.storage import PathLike

INPUT = "input"
MAX_NEURONS = 50_000_000
_VALUES_PER_CHUNK = 2**20  # keeps the forward pass in cache, and its memory flat


class Network:
    """Layers in the order in which a spike crosses them; the last is the output.

    As an analog network, every layer but the last applies ReLU. A connection from the same or
    a later layer is recurrent: its spikes arrive one step later.

    Args:
        input_shape: (channels, rows, columns), or (features,).
        layers: `Layer` objects, or bare connections for a plain chain.
        metadata: JSON values that are saved with the network. "output_function" names what
            `forward` applies last, such as "softmax"; "channels_last" says that items come as
            (rows, columns, channels).

    Example:
        >>> Network((1, 4, 4), [Conv(np.ones((2, 1, 3, 3))), Dense(np.ones((3, 8)))]).shapes
        {'input': (1, 4, 4), 'conv1': (2, 2, 2), 'dense2': (3,)}
    """

    def __init__(
        self,
        input_shape: int | Iterable[int],
        layers: Iterable[Layer | Connection],
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        axes = np.ravel(np.asarray(input_shape))
        if not 1 <= len(axes) <= 3:
            raise ModelError(f"input_shape must have one to three axes, not {input_shape!r}.")
        shape = integers("input_shape", axes, len(axes), 1)
        self.input_shape: Shape = (1, *shape) if len(shape) == 2 else shape
        self.metadata = dict(metadata or {})
        function = self.metadata.get("output_function", "identity")
        if function not in OUTPUT_FUNCTIONS:
            raise ModelError(unknown_name("output function", function, OUTPUT_FUNCTIONS))
        self.layers = _named_and_linked(layers)
        #: The shape of the input and of each layer, by name.
        self.shapes = _infer_shapes(self.input_shape, self.layers)

    @property
    def output(self) -> Layer:
        return self.layers[-1]

    @property
    def is_recurrent(self) -> bool:
        order = list(self.shapes)
        return any(
            order.index(str(connection.source)) >= order.index(layer.name)
            for layer in self.layers
            for connection in layer.connections
        )

    @property
    def has_analog_form(self) -> bool:
        """False for a network that is recurrent, has delays, or is tied to its own neurons."""
        has_targets = any(item.inlet for layer in self.layers for item in layer.connections)
        return not (self.is_recurrent or has_targets or self.metadata.get("spiking"))

    def size(self, name: str) -> int:
        return math.prod(self.shapes[name])

    def bias(self, layer: Layer, target: Target = None) -> np.ndarray | None:
        """The summed bias of each neuron, in the layer's shape; None if it has no bias."""
        shape = self.shapes[layer.name]
        biases = [
            _spread(item.bias, shape)
            for item in layer.connections
            if item.bias is not None and item.inlet == target
        ]
        return np.sum(biases, axis=0, dtype=float) if biases else None

    def as_batch(self, x: Any) -> np.ndarray:
        """View items as (trials, *input_shape): flat ones, or ones without a lone channel axis."""
        items = np.asarray(x)
        moved = (*self.input_shape[1:], self.input_shape[0])
        if self.metadata.get("channels_last") and _fits(items, moved):
            return np.moveaxis(items.reshape(len(items), *moved), -1, 1)
        if not _fits(items, self.input_shape):
            raise DataError(
                f"The network takes items of shape {self.input_shape}, stacked along a first "
                f"axis, but the data has the shape {items.shape}."
                + (" Put the channels first: x.transpose(0, 3, 1, 2)." * _fits(items, moved))
            )
        return items.reshape(len(items), *self.input_shape)

    def activations(self, x: Any) -> dict[str, np.ndarray]:
        """The analog activation of the input and of each layer, by name."""
        if not self.has_analog_form:
            raise ModelError("A recurrent or spike-trained network has no analog forward pass.")
        items = self.as_batch(x)
        values = {INPUT: items.astype(np.result_type(items.dtype, np.float32), copy=False)}
        for layer in self.layers:
            first, *others = (item.apply(values[str(item.source)]) for item in layer.connections)
            total = sum(others, first)
            for item in layer.connections:
                if item.bias is not None:
                    total = total + _spread(item.bias.astype(total.dtype), total.shape[1:])
            values[layer.name] = total if layer is self.output else np.maximum(total, 0)
        return values

    def activation_chunks(self, x: Any) -> Iterator[dict[str, np.ndarray]]:
        """`activations` of a few items at a time."""
        items = np.asarray(x)
        self.as_batch(items)
        chunk = max(1, _VALUES_PER_CHUNK // max(map(self.size, self.shapes)))
        for start in range(0, max(len(items), 1), chunk):
            yield self.activations(items[start : start + chunk])

    def logits(self, x: Any) -> np.ndarray:
        """What the output layer gets in the analog network, as (trials, outputs)."""
        name = self.output.name
        outputs = [values[name] for values in self.activation_chunks(x)]
        return np.concatenate(outputs).reshape(-1, self.size(name))

    def forward(self, x: Any) -> np.ndarray:
        """The logits, after the final softmax or the like if the source network has one."""
        return OUTPUT_FUNCTIONS[self.metadata.get("output_function", "identity")](self.logits(x))

    def save(self, path: PathLike) -> None:
        """Write the network as a versioned .npz file, which `load_network` opens."""
        write_parts(Parts(self.input_shape, self.layers, self.metadata), path)

    @classmethod
    def load(cls, path: PathLike) -> "Network":
        """Open what `save` wrote."""
        try:
            return cls(*read_parts(path))
        except (ModelError, SettingError, KeyError, TypeError, AttributeError) as error:
            raise DataError(f"{path} holds a damaged network: {error}") from error

    def __repr__(self) -> str:
        rows = [f"Network {self.metadata.get('name', '')}".rstrip(), f"  input: {self.input_shape}"]
        for layer in self.layers:
            sources = " + ".join(f"{item!r} of {item.source}" for item in layer.connections)
            rows.append(f"  {layer.name}: {self.shapes[layer.name]} from {sources}")
            if (model := layer.neuron) is not None:
                rows[-1] += f"; {model.name}" + ("" if model.dt is None else f", dt = {model.dt}")
        return "\n".join(rows)


def layer_name(first: Connection, number: int) -> str:
    kind = {Dense: "dense", Conv: "conv"}.get(type(first), "pool")
    return f"{kind}{number}"


def _fits(items: np.ndarray, shape: Shape) -> bool:
    wanted, given = ([axis for axis in axes if axis != 1] for axes in (shape, items.shape[1:]))
    is_flat = len(given) <= 1 or len(wanted) <= 1
    return items.ndim > 1 and (
        given == wanted or (is_flat and math.prod(given) == math.prod(shape))
    )


def _named_and_linked(layers: Iterable[Layer | Connection]) -> tuple[Layer, ...]:
    linked: list[Layer] = []
    names = [INPUT]
    for number, item in enumerate(layers, start=1):
        layer = item if isinstance(item, Layer) else Layer(item)
        name = layer.name or layer_name(layer.connections[0], number)
        if name in names:
            raise ModelError(f"The layer name {name!r} is already taken.")
        connections = (replace(item, source=item.source or names[-1]) for item in layer.connections)
        linked.append(Layer(*connections, name=name, neuron=layer.neuron))
        names.append(name)
    if not linked:
        raise ModelError("A network needs at least one layer.")
    for layer in linked:
        for connection in layer.connections:
            if connection.source not in names:
                raise ModelError(unknown_name("source layer", connection.source, names))
    return tuple(linked)


def _infer_shapes(input_shape: Shape, layers: tuple[Layer, ...]) -> dict[str, Shape]:
    shapes = {INPUT: input_shape}
    try:
        for layer in layers:
            forward = [item for item in layer.connections if item.source in shapes]
            if not forward:
                raise ModelError("it needs a connection from the input or an earlier layer.")
            shapes[layer.name] = forward[0].output_shape(shapes[str(forward[0].source)])
            if sum(map(math.prod, shapes.values())) > MAX_NEURONS:
                raise ModelError(f"it takes the network past the limit of {MAX_NEURONS:,} neurons.")
        for layer in layers:
            for connection in layer.connections:
                shape = connection.output_shape(shapes[str(connection.source)])
                if shape != shapes[layer.name]:
                    raise ModelError(f"its connections give {shapes[layer.name]} and {shape}.")
                if connection.bias is not None:
                    _spread(connection.bias, shape)
    except ModelError as error:
        raise ModelError(f"Layer {layer.name!r}: {error}") from None
    return shapes


def _spread(bias: np.ndarray, shape: Shape) -> np.ndarray:
    if bias.shape == shape[:1]:
        bias = bias.reshape(-1, *[1] * (len(shape) - 1))
    elif bias.shape not in ((), shape):
        raise ModelError(f"its bias of shape {bias.shape} fits neither {shape[:1]} nor {shape}.")
    return np.broadcast_to(bias, shape)
