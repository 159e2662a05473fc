"""What a trained network may apply to its logits. None of these reorders the classes."""

from collections.abc import Callable

import numpy as np


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    lowered = logits - logits.max(axis=1, keepdims=True)
    return lowered - np.log(np.exp(lowered).sum(axis=1, keepdims=True))


OUTPUT_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda logits: logits,
    "relu": lambda logits: np.maximum(logits, 0),
    "sigmoid": lambda logits: np.exp(-np.logaddexp(0, -logits)),
    "tanh": np.tanh,
    "softmax": lambda logits: np.exp(_log_softmax(logits)),
    "log_softmax": _log_softmax,
}
