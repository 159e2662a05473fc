"""Remake the models in this folder, and Keras's own outputs for them.

pip install keras jax h5py; KERAS_BACKEND=jax python tests/data/keras/remake.py
"""

from pathlib import Path

import keras
import numpy as np
from keras import layers as L

FOLDER = Path(__file__).parent
RANDOM = np.random.default_rng(0)


def sequential():
    return keras.Sequential([
        L.Input((9, 8, 2)), L.Rescaling(1 / 127.5, -1), L.RandomFlip(),
        L.Conv2D(4, (3, 2), strides=(2, 1), padding="same", activation="relu"),
        L.BatchNormalization(), L.ZeroPadding2D(((0, 1), (1, 0))),
        L.SeparableConv2D(3, 2, depth_multiplier=2), L.LeakyReLU(0.1),
        L.AveragePooling2D(3, 2, "same"), L.Dropout(0.3), L.Flatten(),
        L.Dense(5, use_bias=False), L.BatchNormalization(scale=False), L.ReLU(1.5),
        L.Dense(3, "softmax"),
    ])  # fmt: skip


def residual():
    image, shared = L.Input((8, 8, 3)), L.Conv2D(4, 3, padding="same", dilation_rate=2)
    inner = keras.Sequential([L.Conv2D(4, 1, groups=2), L.BatchNormalization(), L.ReLU()])
    x = L.Conv2D(4, 3, padding="same", activation="relu")(image)
    x = L.ReLU()(L.Add()([shared(L.ReLU()(shared(x))), x]))
    x = L.Concatenate()([inner(x), L.DepthwiseConv2D(3, padding="same", activation="relu")(x)])
    x = L.MaxPooling2D(3, 2, "same")(L.Cropping2D(((1, 0), (0, 2)))(x))
    head_input = L.Input(x.shape[1:])
    head = keras.Model(head_input, L.Dense(3)(L.GlobalAveragePooling2D()(head_input)))
    return keras.Model(image, head(x))


def series():
    values = L.Input((12, 2))
    x = L.Normalization(mean=[0.5, 0.2], variance=[0.3, 2.0])(values)
    x = L.MaxPooling1D()(L.Conv1D(3, 3, padding="causal", dilation_rate=2, activation="relu")(x))
    x = L.PReLU(shared_axes=[1])(L.Dense(4)(x))
    x = L.Reshape((2, 12))(L.Permute((2, 1))(x))
    return keras.Model(values, L.Dense(2, "sigmoid")(L.Flatten()(x)))


def channels_first():
    first = {"data_format": "channels_first"}
    return keras.Sequential([
        L.Input((2, 7, 6)), L.Conv2D(3, 2, **first), L.BatchNormalization(axis=1), L.ReLU(),
        L.MaxPooling2D(**first), L.Flatten(**first), L.Dense(3), L.Softmax(),
    ])  # fmt: skip


def operators():
    values = L.Input((4,))
    x = L.Dense(4, "relu")(values / 2.0 - 0.25)
    return keras.Model(values, L.Dense(2)(keras.ops.relu(0.5 * L.Dense(4)(x) + x)))


def plain():
    return keras.Sequential([
        L.Input((6, 6, 1)), L.Conv2D(2, 3), L.BatchNormalization(), L.ReLU(), L.MaxPooling2D(),
        L.Flatten(), L.Dense(3),
    ])  # fmt: skip


def main():
    expected = {}
    for make in (sequential, residual, series, channels_first, operators, plain):
        model, name = make(), make.__name__
        for weight in model.weights:
            low = 0.5 if "variance" in weight.name else -0.6
            weight.assign(RANDOM.uniform(low, 0.8, weight.shape))
        x = RANDOM.random((3, *model.input_shape[1:]), np.float32) * (
            255 if make is sequential else 1
        )
        expected |= {f"{name} x": x, f"{name} y": np.asarray(model(x, training=False))}
        if make is plain:
            model.save_weights(FOLDER / "plain.weights.h5")
            (FOLDER / "plain.json").write_text(model.to_json())
            continue
        model.save(FOLDER / f"{name}.keras")
        if make in (residual, channels_first):
            model.save(FOLDER / f"{name}.h5")
    np.savez(FOLDER / "expected.npz", **expected)
    keras.Sequential([L.Input((2,)), L.Lambda(keras.ops.abs, name="magnitude"), L.Dense(2)]).save(
        FOLDER / "lambda.keras"
    )


if __name__ == "__main__":
    main()
