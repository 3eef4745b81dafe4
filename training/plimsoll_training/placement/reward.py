"""Maximum-entropy IRL: the linear reward under which the expert's choices are most likely (Eq. 20 to 23)."""

import numpy as np

from plimsoll_policy.load.records import Floats, Indices

TOLERANCE = 1e-4  # on ‖μ_E − μ_π‖
MAX_ITERATIONS = 50


def infer_reward(phi: Floats, feasible: np.ndarray, chosen: Indices, *, shrinkage: float = 1e-3) -> Floats:
    """θ for features (decisions, candidates, features), a mask of real candidates, and the choices made.

    Each step is Eq. 23's, scaled by the inverse covariance of the features, which needs no learning rate.
    The expert is deterministic, so without `shrinkage` θ would grow without end.
    """
    phi, decisions = phi.astype(float), np.arange(len(phi))
    expert_mean = phi[decisions, chosen].mean(0)  # μ_E, Eq. 21

    def evaluate(theta: Floats) -> tuple[float, Floats]:
        rewards = np.where(feasible, phi @ theta, -np.inf)
        rewards -= rewards.max(1, keepdims=True)
        log_policy = rewards - np.log(np.exp(rewards).sum(1, keepdims=True))
        return log_policy[decisions, chosen].mean() - shrinkage / 2 * theta @ theta, np.exp(log_policy)

    theta: Floats = np.zeros(phi.shape[2])
    likelihood, policy = evaluate(theta)
    for _ in range(MAX_ITERATIONS):
        means = np.einsum("dc,dcf->df", policy, phi)
        gradient = expert_mean - means.mean(0) - shrinkage * theta  # μ_π is Eq. 22
        if np.linalg.norm(gradient) < TOLERANCE:
            break
        spread = ((phi - means[:, None]) * np.sqrt(policy)[:, :, None]).reshape(-1, len(theta))
        step = np.linalg.solve(spread.T @ spread / len(phi) + shrinkage * np.eye(len(theta)), gradient)
        while (trial := evaluate(theta + step))[0] < likelihood:
            step /= 2
        theta, (likelihood, policy) = theta + step, trial
    return theta
