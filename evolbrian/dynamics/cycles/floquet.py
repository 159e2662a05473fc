"""The eigenvalues of a long product of matrices, by a periodic Schur form."""

from itertools import pairwise

import numpy as np
from scipy.linalg.lapack import dgeqrf, dorgqr

_SWEEPS = 4
_DECOUPLED = 1e-9
_SPREAD = 10.0  # in e-folds: eigenvalues this close in size can be multiplied out together
_LARGEST_LOG = 200.0  # a multiplier past e^200 is reported as that


def complements(directions: np.ndarray) -> np.ndarray:
    """For each direction, an orthonormal basis of all that is normal to it, as columns."""
    mirror = directions / np.sqrt(np.vecdot(directions, directions))[:, None]
    mirror[:, 0] += np.copysign(1, mirror[:, 0])
    reflections = mirror[:, :, None] * (mirror[:, 1:] / np.abs(mirror[:, :1]))[:, None, :]
    return np.eye(directions.shape[1])[:, 1:] - reflections


def product_eigenvalues(blocks: np.ndarray) -> np.ndarray:
    """Those of `blocks[-1] @ ... @ blocks[0]`, by falling modulus.

    The product itself would lose an eigenvalue near 1 beside one of 1e16. Where anything grows,
    orthogonal sweeps make all blocks triangular instead, until unlike sizes no longer mix.
    """
    size = blocks.shape[-1]
    if not np.isfinite(blocks).all():
        return np.full(size, np.nan, complex)
    if size <= 1:
        return _from_logs(np.sign(blocks).prod(axis=0).ravel(), _logs(blocks).sum(axis=0).ravel())
    product, log_size, growth = _product(blocks)
    if growth < _SPREAD:
        return _sorted(np.linalg.eigvals(product) * np.exp(log_size))
    basis = np.linalg.svd(product).U  # only a guess, which saves a sweep or two
    triangles, upper = np.empty_like(blocks), np.triu(np.ones((size, size)))
    for _ in range(_SWEEPS):
        start = basis
        for k, block in enumerate(blocks):
            triangles[k], reflectors = dgeqrf(block.dot(basis))[:2]
            basis = dorgqr(triangles[k], reflectors)[0]
        closure = start.T @ basis
        cuts = [k for k in range(1, size) if np.abs(closure[k:, :k]).max() < _DECOUPLED]
        groups = [slice(*pair) for pair in pairwise([0, *cuts, size])]
        logs = _logs(np.diagonal(triangles, axis1=1, axis2=2)).sum(axis=0).clip(0).tolist()
        if all(max(logs[group]) - min(logs[group]) < _SPREAD for group in groups):
            break
    triangles *= upper
    values = []
    for group in groups:
        product, log_size, _ = _product(triangles[:, group, group])
        scaled = np.linalg.eigvals(closure[group, group] @ product)
        values.append(_from_logs(np.sign(scaled), _logs(scaled) + log_size))
    return _sorted(np.concatenate(values))


def _sorted(values: np.ndarray) -> np.ndarray:
    return values[np.argsort(-np.abs(values), kind="stable")].astype(complex)


def _product(blocks: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The product with entries of size 1, and the logarithm of the factor that was taken out.

    The third value is about the most e-folds by which a run of blocks magnifies a rounding error.
    """
    logs, growth = np.zeros(len(blocks)), 0.0
    while len(blocks) > 1:
        paired = len(blocks) // 2 * 2
        blocks = np.concatenate([blocks[1:paired:2] @ blocks[:paired:2], blocks[paired:]])
        sizes = np.abs(blocks).max(axis=(1, 2)) + 1e-300
        logs = np.add.reduceat(logs, np.arange(0, len(logs), 2)) + np.log(sizes)
        blocks, growth = blocks / sizes[:, None, None], max(growth, 2 * logs.max())
    return blocks[0], float(logs[0]), growth


def _logs(values: np.ndarray) -> np.ndarray:
    return np.log(np.abs(values) + 1e-300)


def _from_logs(signs: np.ndarray, logs: np.ndarray) -> np.ndarray:
    return (signs * np.exp(logs.clip(-700, _LARGEST_LOG))).astype(complex)
