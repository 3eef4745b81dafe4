"""The identified LPV model of a node's load, its gains, and the certificate that they stabilise it."""

from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load.records import Floats

CERTIFICATE_TOLERANCE = 1e-6


def vertex_weights(rho: Floats, bounds: Floats) -> Floats:
    """α of Eq. 8 for a box: (..., 2) -> (..., 4). The first parameter varies slowest over the vertices."""
    position = np.clip((rho - bounds[0]) / (bounds[1] - bounds[0]), 0, 1)
    load, rate = position[..., 0], position[..., 1]
    return np.stack(((1 - load) * (1 - rate), (1 - load) * rate, load * (1 - rate), load * rate), axis=-1)


@dataclass(frozen=True, kw_only=True)
class Controller:
    """x⁺ = A(ρ)x + B(ρ)u under u = −K(ρ)x, where ρ is the cluster's CPU load and arrival rate."""

    bounds: Floats  # (2, 2): the lowest ρ and the highest
    A: Floats  # (vertices, 2, 2)
    B: Floats
    K: Floats
    P: Floats  # (2, 2): the cost-to-go is xᵀPx
    Q: Floats
    R: Floats

    def at(self, rho: Floats) -> tuple[Floats, Floats, Floats]:
        """A, B and K at ρ (Eq. 9), which is clipped to the polytope."""
        A, B, K = np.einsum("v,mvij->mij", vertex_weights(rho, self.bounds), [self.A, self.B, self.K])
        return A, B, K

    def certified(self) -> bool:
        """Whether V = xᵀPx falls by at least xᵀQx + uᵀRu in each step, everywhere in the polytope (Eq. 11).

        The closed loop at any ρ is a convex mixture of the averaged pairs below, and the inequality is
        convex in it, so checking the pairs proves the whole.
        """
        if not np.allclose(self.P, self.P.T):
            return False
        if min(np.linalg.eigvalsh(matrix).min() for matrix in (self.P, self.Q, self.R)) <= 0:
            return False
        crossed = self.A[:, None] - self.B[:, None] @ self.K[None]
        loop, gain = (crossed + crossed.swapaxes(0, 1)) / 2, (self.K[:, None] + self.K[None]) / 2
        rise = loop.mT @ self.P @ loop - self.P + self.Q + gain.mT @ self.R @ gain
        return bool(np.linalg.eigvalsh(rise).max() <= CERTIFICATE_TOLERANCE * np.trace(self.P))
