"""The actor and its critic (Eq. 24 to 28), with a value for every candidate in place of one for the state."""

import itertools
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from plimsoll_policy.load.records import Floats
from plimsoll_policy.placement.actor import REWARD_ROWS, Actor
from plimsoll_policy.placement.expert import PackingWeights
from plimsoll_policy.placement.goals import INPUTS, Goal
from plimsoll_training.placement.known_costs import known_costs, packing_costs
from plimsoll_training.placement.ordering import ordered_pairs
from plimsoll_training.placement.rollouts import Decisions

HIDDEN = (48, 24)
BATCH = 96
RESIDUAL_SCALE = 30.0  # the network's outputs stay near 1, and logits differ by tens
LEAST_HARM = 0.003  # the ledger's forecast is never taken to rule harm out
SMALL_COST = 0.03  # costs are measured against the cheapest candidate's, plus this
DISORDER_PENALTY = 0.2
PACKING_COST = 0.7  # to pack, they are measured against this: room is worth the same however calm the hour


@dataclass(frozen=True, kw_only=True)
class Objective:
    """The actor maximises E[r_θ − λ × SLA cost] + β × entropy."""

    sla_weight: float = 150.0  # λ
    entropy: float = 5.0  # β
    hindsight: float = (
        0.5  # how far the critic's correction of the forecast is believed, as hindsight is noisy
    )


def _network(*sizes: int) -> nn.Sequential:
    layers = [nn.Linear(*shape) for shape in itertools.pairwise(sizes)]
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])


class Critic(nn.Module):
    """Corrects the log of each candidate's forecast harm, given it and the mean of them all."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.own, self.pooled = nn.Linear(inputs, 32), nn.Linear(inputs, 32, bias=False)
        self.head = nn.Linear(32, 1)

    def forward(self, inputs: Tensor, feasible: Tensor) -> Tensor:
        mean = (inputs * feasible[:, :, None]).sum(1, keepdim=True) / feasible.sum(1)[:, None, None]
        correction: Tensor = self.head(torch.relu(self.own(inputs) + self.pooled(mean)))[:, :, 0]
        return correction.clamp(-8, 8)


def untrained_actor(
    decisions: Decisions, theta: Floats, centre: Floats, scale: Floats, goal: Goal = "spread"
) -> Actor:
    """Imitation alone: the logits are θᵀφ, and the residual is zero."""
    layers = [part for part in _network(len(centre), *HIDDEN, 1) if isinstance(part, nn.Linear)]
    weights = [layer.weight.detach().numpy() for layer in layers]
    biases = tuple(layer.bias.detach().numpy() for layer in layers)
    seen = decisions.features[decisions.feasible]
    return Actor(
        goal=goal,
        centre=centre,
        scale=scale,
        low=seen.min(0),
        high=seen.max(0),
        theta=theta,
        weights=(*weights[:-1], np.zeros_like(weights[-1])),
        biases=biases,
    )


class Learner(nn.Module):
    def __init__(self, start: Actor, objective: Objective, packing: PackingWeights | None = None) -> None:
        super().__init__()
        self._names, self._packing = INPUTS[start.goal], packing or PackingWeights()
        self.start, self.objective, self.critic = start, objective, Critic(len(self._names))
        self.residual = _network(len(self._names), *(len(bias) for bias in start.biases))
        with torch.no_grad():
            for layer, weight, bias in zip(self._layers(), start.weights, start.biases, strict=True):
                layer.weight.copy_(torch.tensor(weight))
                layer.bias.copy_(torch.tensor(bias))
            self._layers()[-1].weight /= RESIDUAL_SCALE
        self.optimiser = torch.optim.AdamW(self.parameters(), weight_decay=0.02, fused=True)
        self._centre, self._scale = (
            torch.tensor(part, dtype=torch.float32) for part in (start.centre, start.scale)
        )
        self._theta = torch.zeros(len(self._names))
        self._theta[REWARD_ROWS[start.goal]] = torch.tensor(start.theta, dtype=torch.float32)

    def _layers(self) -> list[nn.Linear]:
        return [part for part in self.residual if isinstance(part, nn.Linear)]

    def actor(self) -> Actor:
        weights = [layer.weight.detach().numpy().copy() for layer in self._layers()]
        biases = tuple(layer.bias.detach().numpy().copy() for layer in self._layers())
        return replace(self.start, weights=(*weights[:-1], weights[-1] * RESIDUAL_SCALE), biases=biases)

    def learn(self, decisions: Decisions, rng: np.random.Generator, *, updates: int, rate: float) -> None:
        """Fits the critic to hindsight, and then the actor to the critic."""
        chances = decisions.weight.astype(float) / decisions.weight.sum(dtype=float)
        for loss, steps in (self._critic_loss, updates // 2), (partial(self._actor_loss, rng), updates):
            for step, rows in enumerate(rng.choice(len(decisions), (steps, BATCH), p=chances)):
                self.optimiser.param_groups[0]["lr"] = rate * (1 - 0.99 * step / steps)
                batch = (part[rows] for part in (decisions.features, decisions.feasible, decisions.cost))
                self.optimiser.zero_grad()
                torch.autograd.backward(loss(*map(torch.from_numpy, batch)))
                self.optimiser.step()

    def _critic_loss(self, raw: Tensor, feasible: Tensor, cost: Tensor) -> Tensor:
        """A Tweedie deviance for Eq. 28's square: it too finds the mean, but small costs still count."""
        half = (self._log_harm(raw) + self.critic((raw - self._centre) / self._scale, feasible)) / 2
        return ((cost * torch.exp(-half) + torch.exp(half)) * feasible).sum() / feasible.sum()

    def _actor_loss(self, rng: np.random.Generator, raw: Tensor, feasible: Tensor, _: Tensor) -> Tensor:
        """Every candidate has a value, so Eq. 27's optimum is known: π ∝ exp(value / β). Move towards it."""
        objective, inputs = self.objective, (raw - self._centre) / self._scale
        reward = inputs @ self._theta
        with torch.no_grad():
            cost = self._cost(raw, feasible, objective.hindsight * self.critic(inputs, feasible))
            best = _log_policy(reward - objective.sla_weight * cost, feasible, objective.entropy).exp()
        mismatch = -(best * _log_policy(self._logits(raw), feasible, objective.entropy)).sum(1).mean()
        if self.start.goal == "pack":
            return mismatch
        cooler, warmer, gap = map(torch.from_numpy, ordered_pairs(raw[:, :2][feasible[:, :2]].numpy(), rng))
        disorder = torch.relu(gap + self._logits(warmer) - self._logits(cooler)).mean()
        return mismatch + DISORDER_PENALTY * disorder

    def _cost(self, raw: Tensor, feasible: Tensor, correction: Tensor) -> Tensor:
        if self.start.goal == "pack":
            harm = self._packing.harm * torch.exp(self._log_harm(raw) + correction)
            return (harm + torch.from_numpy(packing_costs(raw.numpy(), self._packing))) / PACKING_COST
        # A large node's heat counts for more: it takes more of the cluster's capacity with it.
        harm = torch.exp(self._log_harm(raw) + (correction + raw[:, :, self._names.index("size")] / 2))
        # Calm hours set the stage for busy ones, so their decisions must be learned as finely.
        unit = harm.masked_fill(~feasible, torch.inf).amin(1, keepdim=True) + SMALL_COST
        return (harm + torch.from_numpy(known_costs(raw.numpy()))) / unit

    def _log_harm(self, raw: Tensor) -> Tensor:
        return torch.log(raw[:, :, self._names.index("harm_life")].exp() + LEAST_HARM)

    def _logits(self, raw: Tensor) -> Tensor:
        inputs = (raw - self._centre) / self._scale
        logits: Tensor = inputs @ self._theta + RESIDUAL_SCALE * self.residual(inputs)[..., 0]
        return logits


def _log_policy(values: Tensor, feasible: Tensor, temperature: float) -> Tensor:
    return torch.log_softmax((values / temperature).masked_fill(~feasible, -1e9), dim=1)
