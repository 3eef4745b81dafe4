"""Learns ρ → (A, B) from transitions, by the error of one-step predictions (in place of Eq. 12)."""

import copy
import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from plimsoll_policy.load.records import Floats
from plimsoll_policy.placement.controller import vertex_weights
from plimsoll_training.placement.errors import TrainingError

AFFINE_TOLERANCE = 0.05  # ε of Eq. 13
MIN_TRANSITIONS, MAX_TRANSITIONS = 100, 50_000
_UPDATES, _BATCH, _CHECK_EVERY, _PATIENCE = 1200, 512, 40, 6
_CURVATURE_PENALTY = 5.0
_SLOPE_PENALTY = (
    0.1  # load and arrivals rise together, so the data say little about two corners of the polytope
)


@dataclass(frozen=True, kw_only=True)
class Transitions:
    """Each is (samples, 2), and in order of time, so that the last can be held out."""

    rho: Floats
    x: Floats
    u: Floats
    x_next: Floats


@dataclass(frozen=True, kw_only=True)
class Identified:
    bounds: Floats
    A: Floats  # (vertices, 2, 2)
    B: Floats
    error: float  # root mean square, on held-out transitions
    identity_error: float  # the same for A = B = I
    affine_error: float  # Eq. 13: the largest gap between the network and the affine model


def identify(data: Transitions, rng: np.random.Generator) -> Identified:
    """Fits on the first 80% of the transitions, stops early by the next 10%, and reports on the last 10%."""
    if len(data.x) < MIN_TRANSITIONS:
        raise TrainingError(
            f"identification needs {MIN_TRANSITIONS} half-hours of a node, and the traces have {len(data.x)}"
        )
    low, high = np.quantile(data.rho, [0.02, 0.98], axis=0)
    bounds = np.array([low, np.maximum(high, low + 1e-3)])
    position = 2 * np.clip((data.rho - bounds[0]) / (bounds[1] - bounds[0]), 0, 1) - 1
    inputs, size = np.hstack((data.x, data.u)), max(float(data.x.std()), 1e-6)
    fit, stop, test = np.split(np.arange(len(inputs)), [len(inputs) * 8 // 10, len(inputs) * 9 // 10])
    tensors = [
        torch.tensor(array, dtype=torch.float32) for array in (position, inputs / size, data.x_next / size)
    ]
    network = _fit(*tensors, fit=fit, stop=stop, rng=rng)

    with torch.no_grad():
        learned = _matrices(network, tensors[0]).numpy().astype(float)
    basis = np.column_stack((np.ones(len(position)), position))
    affine = np.linalg.lstsq(basis[fit], learned[fit].reshape(-1, 8), rcond=None)[0]
    gap = np.linalg.norm(learned[test] - (basis[test] @ affine).reshape(-1, 2, 4), ord=2, axis=(1, 2)).max()
    if gap >= AFFINE_TOLERANCE:
        raise TrainingError(
            f"the identified model is {gap:.3f} from affine in the cluster's load, over the limit of "
            f"{AFFINE_TOLERANCE} (Eq. 13). Train on more or longer traces"
        )
    corners = np.array([(1, *corner) for corner in itertools.product((-1, 1), repeat=2)])
    vertices = (corners @ affine).reshape(4, 2, 4)
    A, B = vertices[:, :, :2], vertices[:, :, 2:]
    if not all(map(stabilisable, A, B)):
        raise TrainingError(
            "the identified model is not stabilisable: placements have no effect on a load that grows. "
            "Train on traces in which more pods come and go"
        )
    predicted = np.einsum("nv,vij,nj->ni", vertex_weights(data.rho[test], bounds), vertices, inputs[test])
    return Identified(
        bounds=bounds,
        A=A,
        B=B,
        error=_root_mean_square(predicted - data.x_next[test]),
        identity_error=_root_mean_square((data.x + data.u - data.x_next)[test]),
        affine_error=float(gap),
    )


def stabilisable(A: Floats, B: Floats) -> bool:
    """Hautus's test: the input reaches every mode that does not die away by itself."""
    lasting = [mode for mode in np.linalg.eigvals(A) if abs(mode) >= 1]
    pencils = (np.hstack((A - mode * np.eye(len(A)), B)) for mode in lasting)
    return all(np.linalg.matrix_rank(pencil, tol=1e-2) == len(A) for pencil in pencils)


def _matrices(network: nn.Module, position: Tensor) -> Tensor:
    """[A B] for each ρ, as a departure from [I I]: (samples, 2, 4)."""
    departure: Tensor = network(position).reshape(-1, 2, 4)
    return departure + torch.eye(2).repeat(1, 2)


def _fit(
    position: Tensor,
    inputs: Tensor,
    targets: Tensor,
    *,
    fit: np.ndarray,
    stop: np.ndarray,
    rng: np.random.Generator,
) -> nn.Module:
    layers = [nn.Linear(*shape) for shape in itertools.pairwise((2, 128, 64, 32, 8))]
    network = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])
    for parameter in layers[-1].parameters():
        nn.init.zeros_(parameter)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3)

    def loss(rows: np.ndarray) -> Tensor:
        matrices = _matrices(network, position[rows])
        error = (matrices @ inputs[rows, :, None])[:, :, 0] - targets[rows]
        # Without this the network bends to fit noise at rare loads, and Assumption 1 fails by chance.
        basis = torch.cat((torch.ones(len(rows), 1), position[rows]), dim=1)
        flat = matrices.flatten(1)
        bend = flat - basis @ (torch.linalg.pinv(basis) @ flat)
        total: Tensor = error.square().mean() + _CURVATURE_PENALTY * bend.square().sum(1).mean()
        return total + _SLOPE_PENALTY * flat.var(0).sum()

    best, best_state, waited = np.inf, copy.deepcopy(network.state_dict()), 0
    for _ in range(_UPDATES // _CHECK_EVERY):
        for _ in range(_CHECK_EVERY):
            optimiser.zero_grad()
            torch.autograd.backward(loss(rng.choice(fit, _BATCH)))
            optimiser.step()
        with torch.no_grad():
            held_out = float(loss(stop))
        waited += 1
        if held_out < best:
            best, best_state, waited = held_out, copy.deepcopy(network.state_dict()), 0
        if waited == _PATIENCE:
            break
    network.load_state_dict(best_state)
    return network


def _root_mean_square(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))
