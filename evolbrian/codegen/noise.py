"""Counter-based random numbers: a hash of the trial's key, the neuron, the step and the call site.

A trial's noise therefore does not depend on its batch, its worker or the backend.
engine/templates/noise.h holds the same hash for C++ and CUDA. Training passes JAX arrays.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import numpy as np

_FEW, _BLOCK_STEPS, _LONE_BLOCK_STEPS = 512, 64, 512


def trial_keys(seed: int, *identities: np.ndarray) -> np.ndarray:
    """Two 32-bit words a trial, as (2, trials), from integers that together identify it."""
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for identity in identities:  # the finaliser of SplitMix64
        key = key + identity.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        key = (key ^ (key >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> 27)) * np.uint64(0x94D049BB133111EB)
        key = key ^ (key >> 31)
    return np.stack([key >> 32, key]).astype(np.uint32).view(np.int32)


def _mix(x: np.ndarray) -> np.ndarray:
    """Wellons's lowbias32, a bijection of 32-bit words."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def _in_blocks(draw: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """For few neurons, NumPy's time goes to its calls, so many steps are drawn at once."""

    @lru_cache(maxsize=16)
    def block(words: tuple[bytes, ...], number: int, *rest: int) -> np.ndarray:
        steps = np.arange(number * _BLOCK_STEPS, (number + 1) * _BLOCK_STEPS)
        return draw(*(np.frombuffer(word, np.int32) for word in words), steps, *rest)

    @wraps(draw)
    def drawn(key_a: Any, key_b: Any, neuron: Any, step: Any, *rest: int) -> np.ndarray:
        is_many = type(key_a) is not np.ndarray or key_a.ndim != 1 or neuron.size > _FEW
        if is_many or np.size(step) > 1:
            return draw(key_a, key_b, neuron, step, *rest)
        number, row = divmod(int(step), _BLOCK_STEPS)
        words = key_a.tobytes(), key_b.tobytes(), neuron.tobytes()
        return block(words, number, *rest)[row].copy()

    return drawn


def for_one_neuron(draw: Callable[..., np.ndarray]) -> Callable[..., float]:
    """The same numbers as Python's floats."""

    @lru_cache(maxsize=16)
    def block(key_a: int, key_b: int, neuron: int, number: int, *rest: Any) -> list[float]:
        words = np.array([[key_a], [key_b], [neuron]]).astype(np.int32)
        steps = np.arange(_LONE_BLOCK_STEPS) + int(number) * _LONE_BLOCK_STEPS
        return list(draw(*words, steps, *rest)[:, 0].tolist())

    def drawn(key_a: int, key_b: int, neuron: int, step: int, *rest: Any) -> float:
        number, row = divmod(int(step), _LONE_BLOCK_STEPS)
        return block(key_a, key_b, neuron, number, *rest)[row]

    return drawn


def _bits(key_a: Any, key_b: Any, neuron: Any, step: Any, site: int) -> np.ndarray:
    steps = key_a.__array_namespace__().asarray(step).astype(np.uint32)[..., None]
    counter = steps * np.uint32(0x9E3779B9) + np.uint32(site * 0x632BE5AB % 2**32)
    place = key_b.view(np.uint32) + neuron.view(np.uint32) * np.uint32(0x85EBCA6B)
    return _mix(_mix(key_a.view(np.uint32) + counter) ^ place)


@_in_blocks
def uniform(*key: Any) -> np.ndarray:
    """In [0, 1), with the 24 bits that float32 holds."""
    return (_bits(*key) >> 8) * 2.0**-24


@_in_blocks
def normal(*key: Any) -> np.ndarray:
    bits, xp = _bits(*key), key[0].__array_namespace__()
    radius = xp.sqrt(-2 * xp.log((bits + 0.5) * 2.0**-32))
    return radius * xp.sin(np.pi * ((_mix(bits ^ key[0].view(np.uint32)) + 0.5) * 2.0**-32 - 0.5))


@_in_blocks
def shared_normal(*arguments: Any) -> np.ndarray:
    """Two steps take the two values of one Box-Muller pair. Their sum over sqrt(2) is the value
    that the pair has halfway between them, which a coarse step takes."""
    key_a, key_b, neuron, step, site, is_coarse = arguments
    step = np.asarray(step)
    bits = _bits(key_a, key_b, neuron, step if is_coarse else step >> 1, site)
    eighths = (0 * step if is_coarse else 7 - 6 * (step & 1)).astype(np.uint32)[..., None]
    turn = (_mix(bits ^ key_a.view(np.uint32)) + (eighths << 29) + 0.5) * 2.0**-32
    return -np.sqrt(-2 * np.log((bits + 0.5) * 2.0**-32)) * np.cos(2 * np.pi * turn)


def poisson(*arguments: Any) -> np.ndarray:
    """By inversion. NaN for a mean outside [0, 700], where exp(-mean) would underflow."""
    *key, mean = arguments
    remaining = (_bits(*key) + 0.5) * 2.0**-32
    valid = (mean >= 0) & (mean <= 700)
    mean = np.where(valid, np.asarray(mean, float), 0)
    term, counts, count = np.exp(-mean), np.zeros(remaining.shape), 0
    while (more := (remaining := remaining - term) > 0).any():
        counts += more
        count += 1
        term = term * (mean / count)
    return np.where(valid, counts, np.nan)
