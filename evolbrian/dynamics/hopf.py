"""Whether a Hopf point is sub- or supercritical."""

import numpy as np

from evolbrian.flow.system import Changes, System

_STEP = 2e-4
_DEGENERATE = 1e-6


def first_lyapunov(
    system: System, state: np.ndarray, changes: Changes, sizes: np.ndarray, frequency: float
) -> float:
    """The first Lyapunov coefficient, with each variable measured in its `sizes`.

    This is the projection formula in Kuznetsov's Elements of Applied Bifurcation Theory. The
    second and third derivatives are differences of the exact Jacobian.
    """

    def slopes(offset: np.ndarray) -> np.ndarray:
        jacobian = system.linearise(state + _STEP * offset * sizes, changes)[1]
        return jacobian * sizes / sizes[:, None]

    centre = slopes(np.zeros_like(state))
    values, vectors = np.linalg.eig(centre)
    critical = np.argmin(np.abs(values - 1j * frequency))
    q, omega = vectors[:, critical], values[critical].imag
    # Variables that enter linearly may be of any size, so the others set the amplitude.
    if not (amplitude := np.linalg.norm(q[system.enters_nonlinearly])):
        return 0.0
    q = q / amplitude
    left_values, left_vectors = np.linalg.eig(centre.T)
    p = left_vectors[:, np.argmin(np.abs(left_values - values[critical]))]
    p = p / (p @ q)

    def first(direction: np.ndarray) -> np.ndarray:
        return (slopes(direction) - slopes(-direction)) / (2 * _STEP)

    def second(direction: np.ndarray) -> np.ndarray:
        return (slopes(direction) - 2 * centre + slopes(-direction)) / _STEP**2

    a, b = q.real, q.imag
    along_q = first(a) + 1j * first(b)
    twice_along_q = second(a) - second(b) + 0.5j * (second(a + b) - second(a - b))
    try:
        mean_shift = np.linalg.solve(centre, along_q @ q.conj())
        harmonic = np.linalg.solve(2j * omega * np.eye(len(state)) - centre, along_q @ q)
    except np.linalg.LinAlgError:
        return 0.0
    cubic = twice_along_q @ q.conj() - 2 * along_q @ mean_shift + along_q.conj() @ harmonic
    return float((p @ cubic).real / (2 * omega))


def criticality(coefficient: float) -> str:
    if not abs(coefficient) > _DEGENERATE:
        return "degenerate"
    return "subcritical" if coefficient > 0 else "supercritical"
