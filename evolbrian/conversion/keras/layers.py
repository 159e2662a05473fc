"""What each Keras layer does to a signal, whose view is one item in Keras's order of axes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from evolbrian.conversion.algebra import mixed_after
from evolbrian.conversion.pooling import average_pool, max_pool, pool_axes
from evolbrian.conversion.signal import Final, Signal
from evolbrian.conversion.spatial import batch_norm, convolve, join, mix_axis, pad, same_padding
from evolbrian.errors import ModelError
from evolbrian.networks import AveragePool, Conv, MaxPool
from evolbrian.networks.connections import finite_array

#: Layers that do nothing once training is over.
_PASSING = re.compile(
    r"(Spatial|Gaussian|Alpha)?Dropout(\dD)?|GaussianNoise|ActivityRegularization|Identity|"
    r"Random(Flip|Rotation|Zoom|Translation|Contrast|Brightness)"
)
_FINAL = ("softmax", "log_softmax", "sigmoid", "tanh")
#: What Keras 1 and 2 called today's settings.
_OLD_NAMES = {
    "bias": "use_bias",
    "border_mode": "padding",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "pool_length": "pool_size",
    "atrous_rate": "dilation_rate",
    "dim_ordering": "data_format",
    "concat_axis": "axis",
    "alpha": "negative_slope",
}


@dataclass
class Call:
    """One use of a layer."""

    kind: str
    config: dict[str, Any]
    inputs: list[Any]  # signals, or the constants of an operation
    weights: list[np.ndarray]  # those not yet taken
    is_theano: bool

    def __post_init__(self) -> None:
        self.is_keras_1 = "border_mode" in self.config
        self.config = {_OLD_NAMES.get(key, key): value for key, value in self.config.items()}

    @property
    def signal(self) -> Signal:
        (signal,) = self.inputs
        return signal  # type: ignore[no-any-return]

    @property
    def is_channels_first(self) -> bool:
        return self.config.get("data_format") in ("channels_first", "th")

    def take(self, setting: str = "", otherwise: Any = None) -> Any:
        """The next array, unless `setting` is switched off."""
        if not self.config.get(setting, True):
            return otherwise
        if not self.weights:
            raise ModelError("the file lacks some of its weights.")
        array = self.weights.pop(0)
        return finite_array("its weights", array if array.dtype == float else array.astype("f"))

    def pair(self, setting: str, default: Any = 1) -> tuple[int, ...]:
        """For rows and columns. A series is one row."""
        axes = len(self.signal.shape) - 1
        return (1, *np.broadcast_to(self.config.get(setting) or default, axes).tolist())[-2:]

    def axes(self, default: Any = -1) -> list[int]:
        """Keras counts the batch as the axis 0."""
        given = self.config.get("axis", default)
        axes = [] if given is None else np.ravel(given) % (len(self.inputs[0].shape) + 1) - 1
        if -1 in axes:
            raise ModelError("it works across the items of a batch.")
        return list(map(int, axes))

    def on_maps(self, operate: Callable[[Signal], Signal]) -> Signal:
        """Apply an operation on (channels, rows, columns)."""
        axis = 0 if self.is_channels_first else -1
        first = self.signal.moved(axis, 0)
        if len(first.shape) not in (2, 3):
            raise ModelError(f"it needs one or two spatial axes, but gets {self.signal.shape}.")
        result = operate(first.reshaped(first.shape[0], -1, first.shape[-1]))
        return result.reshaped(result.shape[0], *result.shape[1 - len(first.shape) :]).moved(
            0, axis
        )


def apply(call: Call) -> Signal | Final:
    if _PASSING.fullmatch(call.kind):
        return call.inputs[0]  # type: ignore[no-any-return]
    if call.kind in ("Lambda", "LambdaMerge"):
        raise ModelError("it holds Python code, which is never run. Use built-in layers instead.")
    for final in (value for value in call.inputs if isinstance(value, Final)):
        if call.kind in ("Flatten", "Reshape"):
            return replace(final, signal=_LAYERS[call.kind](replace(call, inputs=[final.signal])))
        raise ModelError(
            f"it reads {final.origin}, which spiking neurons cannot compute inside a network. "
            "Hidden layers must use ReLU."
        )
    if (operate := _LAYERS.get(re.sub(r"[12]D$", "", call.kind))) is None:
        raise ModelError(
            "it has no spiking counterpart. Supported are dense and convolutional layers, pooling, "
            "batch norm, ReLU, sums and reshaping. If it only follows the logits, end there with "
            "`output`."
        )
    signal = operate(call)
    if call.weights:
        raise ModelError("it has weights that its settings do not explain, as quantised layers do.")
    name = "softmax" if call.kind == "Softmax" else call.config.get("activation") or "linear"
    return _activated(signal, name, call)


def _activated(signal: Signal, name: Any, call: Call) -> Signal | Final:
    if isinstance(name, dict) and name["class_name"] in ("ReLU", "LeakyReLU"):
        return apply(Call(name["class_name"], name["config"], [signal], [], call.is_theano))
    name = "softmax" if name == "softmax_v2" else name  # as early TensorFlow 2 saved it
    if name in _FINAL:
        if "softmax" in name and signal.shape[call.axes()[0]] != signal.view.size:
            raise ModelError(f"its {name} covers only a part of the {signal.view.size} outputs.")
        return Final(signal, name, f"the {name} of {call.config.get('name')!r}")
    if name in ("relu", "relu6", "leaky_relu"):
        return signal.clipped(0, 6) if name == "relu6" else signal.leaky(0.2 * (name != "relu"))
    if name != "linear":
        shown = name.get("config") if isinstance(name, dict) else name
        raise ModelError(f"its activation {str(shown)[:40]!r} has no spiking counterpart.")
    return signal


def _relu(call: Call) -> Signal:
    slope, highest = call.config.get("negative_slope") or 0, call.config.get("max_value")
    if call.config.get("threshold"):
        raise ModelError("a ReLU that jumps at its threshold has no spiking counterpart.")
    leaky = call.signal.leaky(slope)
    return leaky if highest is None else leaky.plus(call.signal.shifted(-highest).relu().scaled(-1))


def _dense(call: Call) -> Signal:
    return mix_axis(call.signal, call.take().T, -1).shifted(call.take("use_bias", 0))


def _kernels(call: Call) -> np.ndarray:
    """As (rows, columns, in, out), for a cross-correlation."""
    kernels = call.take()
    if call.is_keras_1 and len(call.signal.shape) == 2:
        kernels = kernels.swapaxes(0, 1)
    elif call.is_keras_1 and call.is_channels_first:
        kernels = kernels.transpose(2, 3, 1, 0)
    kernels = kernels[None] if kernels.ndim == 3 else kernels
    return kernels[::-1, ::-1] if call.is_theano else kernels  # type: ignore[no-any-return]


def _padding(call: Call, maps: Signal, size: Any, stride: Any, dilation: Any = 1) -> Any:
    mode, reach = call.config.get("padding", "valid"), np.multiply(np.subtract(size, 1), dilation)
    if mode == "causal":
        return 0, 0, reach[1], 0
    if mode == "full":
        return tuple(reach)
    if mode == "same" and call.is_theano:  # it pads by half the kernel, whatever the stride
        return tuple(np.stack([(reach + 1) // 2, reach // 2], axis=1).flat)
    return same_padding(maps.shape[1:], size, stride, dilation) if mode == "same" else 0


def _conv(call: Call) -> Signal:
    def operate(maps: Signal) -> Signal:
        kernels, groups = _kernels(call), call.config.get("groups", 1)
        if call.kind.startswith(("Depthwise", "Separable")):
            kernels, groups = kernels.reshape(*kernels.shape[:2], 1, -1), kernels.shape[2]
        stride, dilation = call.pair("strides"), call.pair("dilation_rate")
        padding = _padding(call, maps, kernels.shape[:2], stride, dilation)
        geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        conv = Conv(kernels.transpose(3, 2, 0, 1), **geometry)
        if call.kind.startswith("Separable"):
            # As one convolution, which needs no neurons between the two.
            conv = mixed_after(conv, _kernels(call)[0, 0].T)
        return convolve(maps, replace(conv, bias=call.take("use_bias")))

    return call.on_maps(operate)


def _pool(call: Call) -> Signal:
    def operate(maps: Signal) -> Signal:
        size = call.pair("pool_size")
        stride = call.pair("strides", call.config["pool_size"])
        if call.is_theano and call.config.get("padding") == "same":
            raise ModelError("Theano's padded pooling is not supported.")
        pool = MaxPool(size, stride=stride, padding=_padding(call, maps, size, stride))
        if "Max" in call.kind:
            return max_pool(maps, pool)
        counts = pool.window.coverage(maps.shape)  # padding does not count
        divisor = counts if np.ptp(counts) else counts.flat[0]
        average = AveragePool(size, stride=stride, padding=pool.padding, divisor=divisor)
        return average_pool(maps, average)

    return call.on_maps(operate)


def _global_pool(kind: Any, call: Call) -> Signal:
    pooled = call.on_maps(lambda maps: pool_axes(maps, (1, 2), kind))
    return pooled if call.config.get("keepdims") else pooled.reshaped(-1)


def _margins(call: Call, setting: str) -> np.ndarray:
    """(before, after) for rows and columns."""
    given = np.array(call.config[setting])
    if len(call.signal.shape) == 2:
        return np.array([[0, 0], np.broadcast_to(given, 2)])
    return np.broadcast_to(given.reshape(2, -1) if given.ndim else given, (2, 2))


def _zero_padding(call: Call) -> Signal:
    return call.on_maps(lambda maps: pad(maps, np.vstack([[0, 0], _margins(call, "padding")]), 0))


def _cropping(call: Call) -> Signal:
    rows, columns = (slice(first, -last or None) for first, last in _margins(call, "cropping"))
    return call.on_maps(lambda maps: maps.viewed(maps.view[:, rows, columns]))


def _along_axes(call: Call, values: Any) -> np.ndarray:
    axes, shape = call.axes(), call.signal.shape
    lengths = [length if axis in axes else 1 for axis, length in enumerate(shape)]
    return np.reshape(values, lengths if np.size(values) > 1 else ()).astype(float)


def _batch_norm(call: Call) -> Signal:
    if call.config.get("mode"):
        raise ModelError("it normalises by the statistics of each batch.")
    arrays = call.take("scale", 1), call.take("center", 0), call.take(), call.take()
    gain, shift, mean, variance = (_along_axes(call, array) for array in arrays)
    return batch_norm(call.signal, gain, shift, mean, variance, call.config["epsilon"])


def _normalisation(call: Call) -> Signal:
    # The third weight counts the items that it was adapted to.
    arrays = call.weights[:2] or [call.config["mean"], call.config["variance"]]
    call.weights.clear()
    mean, variance = (_along_axes(call, array) for array in arrays)
    spread = np.maximum(np.sqrt(variance), 1e-7)
    if call.config.get("invert"):
        return call.signal.scaled(spread).shifted(mean)
    return call.signal.shifted(-mean).scaled(1 / spread)


def _sum(call: Call, signs: Any = None) -> Signal:
    signs = signs or [1] * len(call.inputs)
    pairs = list(zip(call.inputs, signs, strict=True))
    signals = (x if sign == 1 else x.scaled(sign) for x, sign in pairs if isinstance(x, Signal))
    constant = sum(np.multiply(x, sign) for x, sign in pairs if not isinstance(x, Signal))
    return reduce(Signal.plus, signals).shifted(constant)


def _product(call: Call, power: int = 1) -> Signal:
    first, second = call.inputs
    if power == 1 and isinstance(second, Signal):
        first, second = second, first
    if isinstance(second, Signal):
        raise ModelError("it combines two activations, which spikes cannot do.")
    return first.scaled(np.asarray(second, float) ** power)  # type: ignore[no-any-return]


def _merge(call: Call) -> Signal:
    """Keras 1 had one layer for all."""
    kinds = {"sum": "Add", "ave": "Average", "concat": "Concatenate"}
    if (mode := call.config["mode"]) not in list(kinds):
        raise ModelError(f"its mode is none of {', '.join(kinds)}.")
    return _LAYERS[kinds[mode]](call)  # type: ignore[no-any-return]


_LAYERS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(("Conv", "Convolution", "AtrousConvolution"), _conv),
    **dict.fromkeys(("DepthwiseConv", "SeparableConv"), _conv),
    **dict.fromkeys(("MaxPooling", "AveragePooling"), _pool),
    **dict.fromkeys(("Activation", "Softmax"), lambda call: call.signal),
    **dict.fromkeys(("ReLU", "Relu", "LeakyReLU"), _relu),
    **dict.fromkeys(("Divide", "TrueDivide"), partial(_product, power=-1)),
    "Add": _sum,
    "Average": lambda call: _sum(call).scaled(1 / len(call.inputs)),
    "BatchNormalization": _batch_norm,
    "Concatenate": lambda call: join(call.inputs, call.axes()[0]),
    "Cropping": _cropping,
    "Dense": _dense,
    # Since Keras 2.1.6 it moves the channels to the end, if it is told that they come first.
    "Flatten": lambda call: call.signal.moved(0, -call.is_channels_first).reshaped(-1),
    "GlobalAveragePooling": partial(_global_pool, AveragePool),
    "GlobalMaxPooling": partial(_global_pool, MaxPool),
    "Merge": _merge,
    "Multiply": _product,
    "Normalization": _normalisation,
    "PReLU": lambda call: call.signal.leaky(call.take()),
    "Permute": lambda call: call.signal.viewed(
        call.signal.view.transpose(np.subtract(call.config["dims"], 1))
    ),
    "Rescaling": lambda call: call.signal.scaled(call.config["scale"]).shifted(
        call.config["offset"]
    ),
    "Reshape": lambda call: call.signal.reshaped(*call.config["target_shape"]),
    "Subtract": partial(_sum, signs=[1, -1]),
    "ZeroPadding": _zero_padding,
}
