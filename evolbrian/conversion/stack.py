"""A chain of layers from bare weights and an architecture string."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolbrian.conversion.algebra import along_channels
from evolbrian.conversion.architecture import Stage, parse_architecture
from evolbrian.conversion.pooling import average_pool, max_pool, pool_axes
from evolbrian.conversion.signal import Signal, trace
from evolbrian.conversion.spatial import batch_norm, convolve, same_padding
from evolbrian.conversion.weights import Group, group_arrays, stem
from evolbrian.errors import ModelError, check_choice
from evolbrian.networks import AveragePool, Conv, MaxPool, Network
from evolbrian.networks.connections import finite_array

#: Each layout's default epsilon of batch norm, which is not stored with the weights.
LAYOUTS = {"torch": 1e-5, "keras": 1e-3}


def read_stack(
    arrays: Any, architecture: str | None = None, layout: str | None = None, is_ordered: bool = True
) -> Network:
    """Without a `layout`, the shapes must fit exactly one."""
    groups = group_arrays(arrays, is_ordered)
    if architecture is None and (not groups or any(len(group.shape) != 2 for group in groups)):
        raise ModelError(
            "Weights do not say how they are wired. Give `architecture`, a string such as "
            f"28x28-12c5-2s-64c5-2s-10o. The layers are: {groups}."
        )
    networks, faults = [], []
    for name in LAYOUTS if layout is None else [check_choice("layout", layout, LAYOUTS)]:
        stack = _Stack(groups, name, is_ordered)
        try:
            networks.append(stack.network(architecture or _dense_chain(groups, name)))
        except ModelError as error:
            faults.append((len(stack.unused), error))
    if not networks:
        raise min(faults, key=lambda fault: fault[0])[1]
    if len(networks) > 1 and not _is_state_dict(arrays):
        raise ModelError(
            'The weights fit as (out, in) and as (in, out). Give `layout`: "torch" or "keras".'
        )
    return networks[0]


def _is_state_dict(arrays: Any) -> bool:
    return any(isinstance(name, str) and name.split(".")[-1] == "weight" for name in arrays)


def _dense_chain(groups: list[Group], layout: str) -> str:
    shapes = [group.shape[:: 1 if layout == "keras" else -1] for group in groups]
    return "-".join(map(str, [shapes[0][0], *(shape[1] for shape in shapes)]))


@dataclass
class _Stack:
    groups: list[Group]
    layout: str
    is_ordered: bool

    def __post_init__(self) -> None:
        self.unused = list(self.groups)

    def network(self, architecture: str) -> Network:
        shape, stages = parse_architecture(architecture)
        if len(shape) > 3:
            raise ModelError(f"The input {shape} has more than three axes.")
        is_last = self.layout == "keras" and len(shape) == 3 and shape[2] < min(shape[:2])

        def read(signal: Signal) -> Network:
            self.unused = list(self.groups)
            signal = signal.reshaped(1, *shape) if len(shape) == 2 else signal
            signal = signal.moved(2, 0) if is_last else signal
            for stage in stages:
                try:
                    signal = self._apply(stage, signal)
                except ModelError as error:
                    raise ModelError(f"Cannot build {stage.text!r}: {error}") from None
            if self.unused:
                raise ModelError(f"The architecture has no place for {self.unused}.")
            return signal.finish()

        return trace(shape, read)

    def _apply(self, stage: Stage, signal: Signal) -> Signal:
        if stage.kind == "relu":
            return signal.relu()
        if stage.kind == "bn":
            return self._normalised(stage, signal)
        if stage.kind == "dense":
            weights, bias = self._weights(stage, (stage.outputs, signal.view.size))
            flat = signal.moved(0, -1) if self.layout == "keras" else signal
            return flat.multiplied(weights).shifted(bias)
        if len(signal.shape) != 3:
            raise ModelError(f"it needs maps, but gets {signal.shape[0]} plain values.")
        if stage.kind == "global":
            return pool_axes(signal, (1, 2), AveragePool)
        options: dict[str, Any] = dict(stage.options)
        is_same = options.get("padding") == "same"
        if is_same:
            stride = options.get("stride", 1 if stage.kind == "conv" else stage.size)
            dilation = options.get("dilation", 1)
            options["padding"] = same_padding(signal.shape[1:], stage.size, stride, dilation)
        if stage.kind == "conv":
            channels = signal.shape[0] // options.get("groups", 1)
            weights, bias = self._weights(stage, (stage.outputs, channels, *stage.size))
            return convolve(signal, Conv(weights, bias=bias, **options))
        pool = MaxPool(stage.size, **options)
        if stage.kind == "max":
            return max_pool(signal, pool)
        # PyTorch counts padding in an average, and Keras does not.
        divisor = pool.window.coverage(signal.shape) if is_same else None
        return average_pool(signal, AveragePool(stage.size, divisor=divisor, **options))

    def _weights(self, stage: Stage, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """A layer's weights in PyTorch's layout, and its bias."""
        axes = (*range(2, len(shape)), 1, 0) if self.layout == "keras" else range(len(shape))
        group = self._take(stage, tuple(shape[axis] for axis in axes))
        weights = group.arrays["weights"].transpose(np.argsort(axes))
        return finite_array(group.name, weights), _vector(group, "bias", shape[0], 0)

    def _normalised(self, stage: Stage, signal: Signal) -> Signal:
        group = self._take(stage, signal.shape[:1])
        gain, shift, mean, variance = (
            along_channels(_vector(group, role, signal.shape[0], default), signal.shape)
            for role, default in {"weights": 1, "bias": 0, "mean": 0, "variance": 1}.items()
        )
        return batch_norm(signal, gain, shift, mean, variance, LAYOUTS[self.layout])

    def _take(self, stage: Stage, shape: tuple[int, ...]) -> Group:
        fitting = [
            group
            for group in self.unused
            if group.shape == shape and stage.name in ("", group.name)
        ]
        if not fitting:
            wanted = f"{stage.name!r} with" if stage.name else "arrays of"
            raise ModelError(f"it needs {wanted} the shape {shape}, but there are {self.unused}.")
        if not self.is_ordered and len({stem(group.name) for group in fitting}) > 1:
            raise ModelError(
                f"the file keeps no order, and {fitting} all fit. Name one, as in "
                f"{stage.text}:{fitting[0].name}."
            )
        self.unused.remove(fitting[0])
        return fitting[0]


def _vector(group: Group, role: str, length: int, default: float) -> np.ndarray:
    values = group.arrays.get(role, np.full(length, default))
    if math.prod(values.shape) != length:
        raise ModelError(
            f"the {role} of {group.name} has the shape {values.shape}, not ({length},)."
        )
    return finite_array(f"The {role} of {group.name}", values).reshape(-1).astype(float)
