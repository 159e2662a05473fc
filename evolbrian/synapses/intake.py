"""How a layer on the GPU gathers its own input, for a stretch of steps at once.

Where no spike travels backwards, a layer can run many steps before the next layer does. Its state
then stays in registers, and its input never leaves shared memory.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evolbrian.networks import INPUT
from evolbrian.synapses.layer import LayerPlan
from evolbrian.synapses.projection import weights_name
from evolbrian.synapses.wiring import Wiring, to_neurons

STRETCH = 32  # steps: the bits of a word, and the lanes of a warp
_CHUNK = 64  # sources, as in templates/tensor_cores.h
_SMALLEST_PRODUCT = (16, 8)  # sources and channels
_MAX_VARIABLES = 4  # whose inboxes fit in a block's shared memory
_TILE = (2, 32)


class Feed(NamedTuple):
    wiring: Wiring
    variable: str
    is_product: bool  # it runs on the tensor cores


@dataclass(frozen=True)
class Intake:
    """A warp takes `columns` of the layer's `channels`, at `sites` positions or trials.

    The default is a group with no input, of which a warp takes 32 consecutive neurons.
    """

    feeds: tuple[Feed, ...] = ()
    channels: int = 1
    sites: int = 32
    columns: int = 1

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(feed.variable for feed in self.feeds))

    @property
    def warps(self) -> int:
        """In a block."""
        return _MAX_VARIABLES // max(1, len(self.variables))

    def arrays(self, trials: int) -> Iterator[tuple[str, int, Any]]:
        """The name, size and type of each array that the layer needs; None is its float type."""
        width = self._width
        for index, (wiring, _, is_product) in enumerate(self.feeds):
            if is_product:
                depth = _depth(wiring)
                yield weights_name(index), depth * width, np.uint32
                yield f"_scales_{index}", width, np.float32
                yield f"_parts_{index}", 1, np.int32
                yield f"_patches_{index}", trials * wiring.positions * depth, np.uint32
            else:
                yield weights_name(index), math.prod(wiring.packed_shape), None
            if wiring.kind == "max":
                yield f"_counts_{index}", trials * wiring.inputs, np.int32

    def split(self, index: int, weights: np.ndarray, scale: float) -> dict[str, np.ndarray]:
        """A connection's weights as one or two parts in float16, laid out as the lanes read them.

        One part serves where it is exact. Two come within a unit in the last place of float32.
        """
        wiring = self.feeds[index].wiring
        matrix = np.zeros((self._width, _depth(wiring)), np.float32)
        matrix[: self.channels, : wiring.seen] = to_neurons(
            weights.reshape(-1, *wiring.seen_shape), wiring.seen_shape, wiring.channels_last
        )
        matrix *= scale
        # Each channel's largest weight moves to the top of float16's range.
        exponents = np.maximum(np.frexp(np.abs(matrix).max(axis=1))[1] - 15, -126)
        matrix *= np.ldexp(np.float32(1), -exponents)[:, None]
        parts = [matrix.astype(np.float16)]
        if (rest := matrix - parts[0]).any():
            parts.append(rest.astype(np.float16))
        # part, strip, 16 channels, 8 channels, g | chunk, product, c, half of a word, word
        axes = (len(parts), self._width // self.columns, self.columns // 16, 2, 8, -1, 4, 4, 2, 2)
        laid_out = np.stack(parts).reshape(axes).transpose(0, 1, 5, 6, 2, 4, 7, 3, 9, 8)
        return {
            weights_name(index): laid_out.ravel().view(np.uint32),
            f"_scales_{index}": np.ldexp(np.float32(1), exponents),
            f"_parts_{index}": np.array([len(parts)]),
        }

    @property
    def _width(self) -> int:
        return math.ceil(self.channels / self.columns) * self.columns


def _depth(wiring: Wiring) -> int:
    return math.ceil(wiring.seen / _CHUNK) * _CHUNK


def plan_intakes(layers: Sequence[LayerPlan], *, tensor_cores: bool) -> tuple[Intake, ...]:
    """One for each layer, or none if the network has to advance a step at a time."""
    earlier = {INPUT}
    for layer in layers:
        is_forward = all(wiring.source in earlier for wiring in layer.wirings)
        if not is_forward or layer.neuron.cluster_means or len(layer.inlets) > _MAX_VARIABLES:
            return ()
        earlier.add(layer.name)
    return tuple(_intake(layer, tensor_cores) for layer in layers)


def _intake(layer: LayerPlan, tensor_cores: bool) -> Intake:
    def is_product(wiring: Wiring) -> bool:
        is_full = wiring.kind in ("dense", "conv") and wiring.groups == 1
        is_large = wiring.seen >= _SMALLEST_PRODUCT[0] and channels >= _SMALLEST_PRODUCT[1]
        return tensor_cores and is_full and is_large

    channels = layer.shape[0]
    feeds = tuple(
        Feed(wiring, layer.inlets[wiring.target].variable, is_product(wiring))
        for wiring in layer.wirings
    )
    if not any(feed.is_product for feed in feeds):
        return Intake(feeds)
    return Intake(feeds, channels, *((2, 16) if channels <= 16 else _TILE))
