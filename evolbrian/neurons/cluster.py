"""A cluster of mutually promoting neurons as one dynamical system (BSNN, Eq. 3)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolbrian.errors import ModelError
from evolbrian.model.syntax import parse_expression
from evolbrian.neurons.linear import LinearNeuron

MAX_MEMBERS = 100


class BifurcationCluster(LinearNeuron):
    """Eq. 3: `tau du_k/dt = -gamma u_k + lambda_k (sum of the others) - cubic u_k**3 + g_k + I`.

    Args:
        lambdas: One coupling a member: a number, which becomes the parameter `lambda_k`, or an
            expression that may vary in time, such as "0.5 + 0.4*sin(2*pi*5*Hz*t)".
        spiking: Whether a member that reaches `u_thr` is reset to `u_reset`. The cluster then
            counts a spike whenever any member fires.
        parameters: `gamma`, `tau`, the common input `I`, the own inputs `g_1`..., the initial
            `u_1`..., and `cubic` for the higher-order term, which the paper leaves open.
    """

    def __init__(
        self,
        lambdas: Sequence[float | str] | np.ndarray = (0.4, 0.4),
        *,
        spiking: bool = False,
        **parameters: Any,
    ) -> None:
        if np.ndim(lambdas) != 1 or not 2 <= len(lambdas) <= MAX_MEMBERS:
            raise ModelError(f"lambdas must list the couplings of 2 to {MAX_MEMBERS} members.")
        members = range(1, len(lambdas) + 1)
        self.couplings = [f"lambda_{k}" for k in members]
        lines, defaults = [], {"I": 0.0, "gamma": 0.5, "cubic": 0.0}
        for k, coupling in zip(members, lambdas, strict=True):
            promotion = f"lambda_{k}*(u_sum - u_{k})"
            lines.append(
                f"du_{k}/dt = (-gamma*u_{k} + {promotion} - cubic*u_{k}**3 + g_{k} + I)/tau : 1"
            )
            if isinstance(coupling, str):
                parse_expression(coupling)
                lines.append(f"lambda_{k} = {' '.join(coupling.split())} : 1")
            else:
                defaults[f"lambda_{k}"] = coupling
        lines.append(f"u_sum = {' + '.join(f'u_{k}' for k in members)} : 1")
        firing = {
            "threshold": " or ".join(f"u_{k} >= u_thr" for k in members),
            "reset": "\n".join(f"u_{k} += (u_reset - u_{k})*int(u_{k} >= u_thr)" for k in members),
        }
        super().__init__(
            "\n".join(lines),
            defaults | {f"g_{k}": 0.0 for k in members},
            parameters,
            constraints=["gamma > 0", *(f"{n} >= 0" for n in self.couplings if n in defaults)],
            method="rk2",
            **(firing if spiking else {}),
        )

    def criterion(self) -> np.ndarray:
        """`sum(lambda/(gamma + lambda))`. Above 1 one eigenvalue is positive; no other ever is."""
        for name in sorted(set(self.couplings) - self.parameters.keys()):
            raise ModelError(f"{name} is an expression: use eigenvalues_over_time instead.")
        shares = (self.value(n) / (self.value("gamma") + self.value(n)) for n in self.couplings)
        return np.asarray(sum(shares))[()]

    def is_stable(self) -> np.ndarray:
        """Whether small potentials decay."""
        return self.criterion() < 1
