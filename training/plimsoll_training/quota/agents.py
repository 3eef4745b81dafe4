"""One actor-critic agent, learning by DDPG or by SAC. MASP has two."""

import copy
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import huber_loss, softplus

from plimsoll_policy.quota.proposers.features import Features
from plimsoll_policy.quota.proposers.masp import Network
from plimsoll_training.quota.settings import Settings

CRITIC_WIDTH = 64
DDPG_NOISE = 0.7  # before the tanh
TARGET_RATE = 0.02
TARGET_ENTROPY = -1.0  # for each output
BUFFER_ROWS = 300_000


class Transitions(NamedTuple):
    """A state's first columns are the actor's inputs. The critic sees them all."""

    state: Features  # [B, F]
    action: Features  # [B, A]
    own_reward: Features  # [B]
    other_reward: Features  # [B]: kept apart, so that old experience takes today's α
    next_state: Features  # [B, F]


class Agent(nn.Module):
    def __init__(self, start: Network, *, critic_extras: int, settings: Settings) -> None:
        super().__init__()
        self.settings, self.start, self.soft = settings, start, settings.algorithm == "sac"
        self.actor_inputs = len(start.inputs)
        first, second, self.outputs = (len(bias) for _, bias in start.layers)
        # The means, and for SAC the logarithms of the spreads.
        self.actor = _network(self.actor_inputs, first, second, 2 * self.outputs)
        for layer, (weight, bias) in zip(self._layers(), start.layers, strict=True):
            for parameter, values in ((layer.weight, weight), (layer.bias, bias)):
                nn.init.zeros_(parameter).data[: len(values)] = torch.tensor(values)
        critic_inputs = self.actor_inputs + critic_extras + self.outputs
        self.critics = nn.ModuleList(
            _network(critic_inputs, CRITIC_WIDTH, CRITIC_WIDTH, 1) for _ in range(1 + self.soft)
        )
        self.target_actor, self.target_critics = copy.deepcopy(self.actor), copy.deepcopy(self.critics)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(0.02)))
        rate = settings.learning_rate
        self.actor_optimiser = torch.optim.Adam(
            [*self.actor.parameters(), self.log_temperature],
            lr=rate / 2,
            fused=True,
        )
        self.critic_optimiser = torch.optim.Adam(self.critics.parameters(), lr=rate, fused=True)
        self.experience: Transitions | None = None

    def network(self, first: int = 0) -> Network:
        """A NumPy copy of the actor, with its means as outputs."""
        layers = [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in self._layers()]
        rows = slice(first, first + self.outputs)
        layers[-1] = (layers[-1][0][rows], layers[-1][1][rows])
        return replace(self.start, layers=tuple((weight.copy(), bias.copy()) for weight, bias in layers))

    def spread(self) -> Network:
        return self.network(first=self.outputs)

    def remember(self, new: Transitions) -> None:
        parts = [new] if self.experience is None else [self.experience, new]
        columns = (np.concatenate(column)[-BUFFER_ROWS:] for column in zip(*parts, strict=True))
        self.experience = Transitions(*columns)

    def learn(self, rng: np.random.Generator, *, alpha: float, updates: int) -> None:
        if self.experience is None or not len(self.experience.action):
            return
        state, action, own, other, next_state = self.experience
        reward = own + alpha * other  # reward communication: R' = R + α R_other
        reward = (reward - reward.mean()) / (reward.std() + 1e-6)
        columns = [torch.from_numpy(column) for column in (state, action, reward, next_state)]
        for _ in range(updates):
            rows = torch.from_numpy(rng.integers(len(action), size=self.settings.batch))
            noise = torch.from_numpy(rng.standard_normal((2, len(rows), self.outputs), dtype=np.float32))
            states, actions, rewards, next_states = (column[rows] for column in columns)
            self._update_critics(states, actions, rewards, next_states, noise[0])
            self._update_actor(states, noise[1])
            self._update_targets()

    def saved(self) -> dict[str, Any]:
        return {
            "weights": dict(self.state_dict()),
            "optimisers": [self.actor_optimiser.state_dict(), self.critic_optimiser.state_dict()],
            "experience": self.experience and list(self.experience),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.load_state_dict(saved["weights"])
        self.actor_optimiser.load_state_dict(saved["optimisers"][0])
        self.critic_optimiser.load_state_dict(saved["optimisers"][1])
        self.experience = saved["experience"] and Transitions(*saved["experience"])

    def _layers(self) -> list[nn.Linear]:
        return [layer for layer in self.actor if isinstance(layer, nn.Linear)]

    def _act(self, actor: nn.Module, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The action, its log-density (0 for DDPG) and the mean before the tanh."""
        mean, log_spread = actor(state[:, : self.actor_inputs]).chunk(2, dim=1)
        if not self.soft:
            return mean.tanh(), torch.zeros(len(mean)), mean
        log_spread = log_spread.clamp(-4, 1)
        raw = mean + log_spread.exp() * noise
        log_slope = 2 * (math.log(2) - raw - softplus(-2 * raw))  # of the tanh
        log_density = -0.5 * (noise**2 + math.log(2 * math.pi)) - log_spread - log_slope
        return raw.tanh(), log_density.sum(1), mean

    def _update_critics(
        self, state: Tensor, action: Tensor, reward: Tensor, next_state: Tensor, noise: Tensor
    ) -> None:
        with torch.no_grad():
            actor = self.actor if self.soft else self.target_actor
            next_action, log_density, _ = self._act(actor, next_state, noise)
            value = _values(self.target_critics, next_state, next_action).amin(0)
            target = reward + self.settings.discount * (value - self.log_temperature.exp() * log_density)
        values = _values(self.critics, state, action)
        # A wide δ, because the rare overruns are what must be learnt, and are no outliers.
        _descend(self.critic_optimiser, huber_loss(values, target.expand_as(values), delta=10.0))

    def _update_actor(self, state: Tensor, noise: Tensor) -> None:
        action, log_density, mean = self._act(self.actor, state, noise)
        loss = self.settings.restraint * (mean**2).sum(1) - _values(self.critics, state, action).amin(0)
        if self.soft:
            loss = loss + self.log_temperature.exp().detach() * log_density
            loss = loss - self.log_temperature * (log_density.detach() + TARGET_ENTROPY * self.outputs)
        _descend(self.actor_optimiser, loss.mean())

    def _update_targets(self) -> None:
        with torch.no_grad():
            for target, source in ((self.target_actor, self.actor), (self.target_critics, self.critics)):
                for old, new in zip(target.parameters(), source.parameters(), strict=True):
                    old.lerp_(new, TARGET_RATE)


def _network(inputs: int, first: int, second: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, outputs)
    )


def _values(critics: nn.ModuleList, state: Tensor, action: Tensor) -> Tensor:
    inputs = torch.column_stack([state, action])
    return torch.stack([critic(inputs)[:, 0] for critic in critics])


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=[p for group in optimiser.param_groups for p in group["params"]])
    optimiser.step()
