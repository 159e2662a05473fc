"""A binomial distribution as a table that random words are compared with."""

import math

import numpy as np
from brian2 import BinomialFunction

from evolbrian.circuits.kernel import Unsupported
from evolbrian.codegen.inputs import binomial_settings

_WORDS = 2.0**32
_WIDEST = 30  # standard deviation; a draw takes time in proportion


def binomial_table(function: BinomialFunction) -> tuple[np.ndarray, float, float]:
    """The limits, least value and spread of `Binomial` in templates/functions.h."""
    settings, none = binomial_settings(function), np.zeros(0, np.uint32)
    if "loc" in settings:
        return none, settings["loc"], settings["scale"]
    n, p = int(settings["n"]), settings["p"]
    if p in (0, 1) or n == 0:
        return none, n * p, 0.0
    if not 0 < p < 1 or (deviation := math.sqrt(n * p * (1 - p))) > _WIDEST:
        raise Unsupported(f"draws from a binomial distribution with n = {n} and p = {p:g}")
    reach = 7 * deviation + 14
    counts = np.arange(max(0, int(n * p - reach)), min(n, int(n * p + reach)))
    log_ratios = np.log((n - counts) / (counts + 1) * p / (1 - p))  # of each term to the last
    log_terms = np.concatenate([[0], np.cumsum(log_ratios)])
    cumulated = np.cumsum(np.exp(log_terms - log_terms.max()))
    words_below = np.round(cumulated / cumulated[-1] * _WORDS)
    limits = words_below[(words_below > 0) & (words_below < _WORDS)] - 1
    padded = np.pad(limits, (0, -len(limits) % 4), constant_values=_WORDS - 1)
    return padded.astype(np.uint32), float(counts[0] + np.sum(words_below == 0)), 0.0
