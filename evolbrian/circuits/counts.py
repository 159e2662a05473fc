"""A distribution of counts as a table, with which a random word is compared."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evolbrian.errors import ModelError

_WORDS = 2.0**32
_NORMAL_FROM = 1e9  # a variance at which no sample could tell the difference


class Table(NamedTuple):
    """What `Counts` of templates/functions.h needs."""

    limits: np.ndarray
    least: float
    spread: float = 0.0


def normal(loc: float, scale: float) -> Table:
    return Table(np.zeros(0, np.uint32), loc, scale)


@lru_cache(maxsize=64)
def binomial(n: float, p: float) -> Table:
    if not 0 <= p <= 1:
        raise ModelError(f"A PoissonInput or BinomialFunction has the probability {p:g} a step.")
    return _tabulate(n * p, n * p * (1 - p), n, lambda k: (n - k) / (k + 1) * p / (1 - p))


@lru_cache(maxsize=64)
def poisson(mean: float) -> Table:
    if not 0 <= mean < math.inf:
        raise ModelError(f"poisson() is called with the mean {mean:g}.")
    return _tabulate(mean, mean, math.inf, lambda k: mean / (k + 1))


LAWS: dict[str, Callable[..., Table]] = {law.__name__: law for law in (normal, binomial, poisson)}


def _tabulate(
    mean: float, variance: float, most: float, ratio: Callable[[np.ndarray], np.ndarray]
) -> Table:
    """`ratio(k)` is the probability of k + 1 over that of k."""
    if not 0 < variance < _NORMAL_FROM:
        return normal(mean, math.sqrt(variance))
    reach = 7 * math.sqrt(variance) + 14
    counts = np.arange(max(0, int(mean - reach)), int(min(most, mean + reach)))
    log_terms = np.concatenate([[0], np.cumsum(np.log(ratio(counts)))])
    cumulated = np.cumsum(np.exp(log_terms - log_terms.max()))
    words_below = np.round(cumulated / cumulated[-1] * _WORDS)
    limits = words_below[(words_below > 0) & (words_below < _WORDS)] - 1
    padded = np.pad(limits, (0, -len(limits) % 4), constant_values=_WORDS - 1)
    return Table(padded.astype(np.uint32), float(counts[0] + np.sum(words_below == 0)))
