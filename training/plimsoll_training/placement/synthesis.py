"""The gain-scheduled controller, from the guaranteed-cost form of the paper's LMI (Eq. 10)."""

import itertools
import warnings

import cvxpy as cp
import numpy as np

from plimsoll_policy.load.records import Floats
from plimsoll_policy.placement.controller import Controller
from plimsoll_training.placement.errors import TrainingError

_MARGIN = 1e-6  # makes the inequalities strict


def synthesise(*, A: Floats, B: Floats, Q: Floats, R: Floats, bounds: Floats) -> Controller:
    """Finds the least P, and a gain for each vertex. A and B are (vertices, 2, 2); X = P⁻¹ and Y = KX."""
    identity, zero, vertices = np.eye(2), np.zeros((2, 2)), range(len(A))
    X, W = cp.Variable((2, 2), symmetric=True), cp.Variable((2, 2), symmetric=True)
    Y = [cp.Variable((2, 2)) for _ in vertices]

    def M(i: int, j: int) -> cp.Expression:
        C = A[i] @ X - B[i] @ Y[j]
        return cp.bmat(
            [
                [X, C.T, X, Y[j].T],
                [C, X, zero, zero],
                [X, zero, np.linalg.inv(Q), zero],
                [Y[j], zero, zero, np.linalg.inv(R)],
            ]
        )

    pairs = itertools.combinations_with_replacement(vertices, 2)
    constraints = [M(i, j) + M(j, i) >> _MARGIN * np.eye(8) for i, j in pairs]
    problem = cp.Problem(
        cp.Minimize(cp.trace(W)), [cp.bmat([[W, identity], [identity, X]]) >> 0, *constraints]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about accuracy, which the certificate settles
        try:
            problem.solve(solver=cp.CLARABEL)
        except cp.SolverError:
            X.value = None
    if X.value is not None:
        P = np.linalg.pinv(X.value)
        K = np.array([gain.value @ P for gain in Y])
        controller = Controller(bounds=bounds, A=A, B=B, K=K, P=(P + P.T) / 2, Q=Q, R=R)
        if controller.certified():
            return controller
    raise TrainingError(
        "the LMI is infeasible: no one Lyapunov function covers the identified model at every load. "
        "Train on longer traces, in which more pods come and go"
    )


def integrator() -> Controller:
    """The controller for A = B = I: load stays as it is, and a pod adds its own."""
    identity, vertices = np.eye(2), np.array([np.eye(2)] * 4)
    return synthesise(
        A=vertices, B=vertices, Q=identity, R=identity, bounds=np.array([[0.0, 0.0], [1.0, 1.0]])
    )
