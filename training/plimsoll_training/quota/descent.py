"""Fits the rule's constants, or the two networks, by following the simulator's own gradient.

There is no critic: the gradient of a stretch's cost is carried back through every round's quota and use.
The cost is unserved demand plus a price on overruns, and dual ascent sets that price for each mode.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from plimsoll_policy.quota import Model
from plimsoll_policy.quota.proposers.constants import Constants, Mode
from plimsoll_policy.quota.proposers.masp import Network
from plimsoll_policy.quota.proposers.rule import Rule
from plimsoll_simulation.quota.measures import OVERRUN_BUDGET
from plimsoll_training.quota.batches import Batch
from plimsoll_training.quota.cohorts import Cohort, Stretch
from plimsoll_training.quota.settings import Settings

# What a point of overrun costs, in points of unserved demand: a little, and steeply more near the budget.
OVERRUN_COST, TOLERATED, EXCESS_COST = 0.6, 0.3, 10.0
REFUSAL_COST = 0.05  # of demand that was served, but only after a refusal
FIRST_PRICES = {Mode.FIRM: 1.7, Mode.RECLAIM: 0.4, Mode.LEND: 0.6}
PRICE_PACE = 0.5  # of the logarithm of a mode's price
PRICE_RANGE = 0.1, 10.0  # some pools overrun under any policy, and would push the price up for ever
FIRST_RATES = {"rule": 0.12, "networks": 0.0015}
WARM_UP_UPDATES = 10  # until Adam knows the size of a gradient, its steps are too bold
_LINE_PACE = 0.1  # a line is a share of capacity near 1, and must move more slowly than the rest
_PACE = torch.tensor([_LINE_PACE if name.endswith("line") else 1 for name in Constants._fields])
_LONGEST = 2.5  # times a mode's usual gradient. A lower cap would hide the rare overruns.


class Descent:
    keeps_best = False  # the learning rate falls to nearly 0, so the last epoch is the one to keep

    def __init__(
        self,
        part: Literal["rule", "networks"],
        start: Model,
        batches: Sequence[Batch],
        rng: np.random.Generator,
        settings: Settings,
    ) -> None:
        torch.set_num_threads(1)  # the tables are small, and sums repeat exactly only on one thread
        self.part, self.start, self.rng, self.settings = part, start, rng, settings
        self.cohorts = {
            mode: [
                Cohort(batch, mode, columns=_columns(batch, settings.plans[mode].cells)) for batch in batches
            ]
            for mode in settings.modes
        }
        counts = np.array([len(batch.rounds) for batch in batches])
        self.odds = counts / counts.sum()
        # The rule has a set of constants for each mode. The networks serve them all.
        if part == "rule":
            self.numbers = [torch.zeros(len(Constants._fields)) for _ in Mode]
        else:
            layers = (*start.factor.layers, *start.allocation.layers)
            self.numbers = [torch.tensor(array) for layer in layers for array in layer]
        self.optimiser = torch.optim.Adam([one.requires_grad_() for one in self.numbers], betas=(0.8, 0.99))
        self.turns = [
            mode for turn in range(9) for mode in settings.modes if turn < settings.plans[mode].turns
        ]
        self.prices, self.usual_norms = dict(FIRST_PRICES), dict.fromkeys(Mode, 0.0)
        self.updates = self.interactions = 0
        self._played: dict[Mode, list[list[float]]] = {}

    def model(self) -> Model:
        if self.part == "networks":
            return _with_layers(self.start, [one.detach().numpy().copy() for one in self.numbers], Network)
        fitted = self._rule(lambda constants: constants.tolist()).constants
        constants = self.start.rule.constants | {mode: fitted[mode] for mode in self.settings.modes}
        return replace(self.start, rule=replace(self.start.rule, constants=constants))

    def epoch(self, last: dict[str, Any], advance: Callable[[float], None]) -> None:
        self._played = {}
        for _ in range(self.settings.updates):
            self._update(self.turns[self.updates % len(self.turns)])
            advance(1 / self.settings.updates)

    def validate(self, last: dict[str, Any] | None) -> dict[str, Any]:
        """Each stretch is played before it is learnt from, so the epoch's own stretches are its measure."""
        names = "unserved", "over_budget", "price"
        return {
            m: dict(zip(names, np.mean(rows, 0).tolist(), strict=True)) for m, rows in self._played.items()
        }

    def saved(self) -> list[Any]:
        cohorts = [cohort.saved() for cohorts in self.cohorts.values() for cohort in cohorts]
        by_mode = [list(self.prices.values()), list(self.usual_norms.values())]
        return [self.numbers, self.optimiser.state_dict(), self.updates, by_mode, cohorts]

    def restore(self, saved: list[Any]) -> None:
        numbers, optimiser, self.updates, by_mode, cohorts = saved
        for own, values in zip(self.numbers, numbers, strict=True):
            own.data.copy_(values)
        self.optimiser.load_state_dict(optimiser)
        self.prices, self.usual_norms = (dict(zip(Mode, values, strict=True)) for values in by_mode)
        for cohort, state in zip((c for all_ in self.cohorts.values() for c in all_), cohorts, strict=True):
            cohort.restore(state)

    def _update(self, mode: Mode) -> None:
        plan, cohort = (
            self.settings.plans[mode],
            self.cohorts[mode][self.rng.choice(len(self.odds), p=self.odds)],
        )
        policy = (
            self._rule(torch.unbind)
            if self.part == "rule"
            else _with_layers(self.start, self.numbers, _TorchNetwork)
        )
        stretch = cohort.play(self.rng, policy, plan.stretch)
        cost = _cost(stretch, self.prices[mode])
        self.optimiser.zero_grad()
        if cost.requires_grad:  # in a pool that grants every ask, nothing depends on the policy
            torch.autograd.backward(cost.sum())
            self._step(mode, pools=len(cost))

        over_budget = float((stretch.overrun_so_far > OVERRUN_BUDGET).float().mean())
        moved = self.prices[mode] * math.exp(PRICE_PACE * (over_budget - plan.over_budget))
        self.prices[mode] = float(np.clip(moved, *PRICE_RANGE))
        row = [float(stretch.unserved.detach().mean()), 100 * over_budget, self.prices[mode]]
        self._played.setdefault(mode, []).append(row)
        self.interactions += min(plan.stretch, len(cohort.batch.asked)) * len(cost)
        self.updates += 1

    def _step(self, mode: Mode, *, pools: int) -> None:
        """Each mode's gradient is measured against its usual length, so that no mode drowns another."""
        gradients = [one.grad for one in self.numbers if one.grad is not None]
        norm = float(torch.nn.utils.get_total_norm(gradients)) / math.sqrt(pools)
        if not 0 < norm < math.inf:
            return
        usual = self.usual_norms[mode] or norm
        kept = min(norm, _LONGEST * usual)
        self.usual_norms[mode] = 0.9 * usual + 0.1 * kept
        for gradient in gradients:
            gradient *= kept / norm / usual / math.sqrt(pools)
        done = self.updates / (self.settings.epochs * self.settings.updates)
        share = min((self.updates + 1) / WARM_UP_UPDATES, 0.03 + 0.97 * (1 + math.cos(math.pi * done)) / 2)
        self.optimiser.param_groups[0]["lr"] = FIRST_RATES[self.part] * share
        self.optimiser.step()

    def _rule(self, split: Callable[[Tensor], Any]) -> Rule:
        """Each number is the logarithm of a factor on a constant, which so keeps its sign."""
        constants = {
            mode: Constants(*split(torch.tensor(self.start.rule.constants[mode]) * (_PACE * numbers).exp()))
            for mode, numbers in zip(Mode, self.numbers, strict=True)
        }
        return replace(self.start.rule, constants=constants)


def _cost(stretch: Stretch, price: float) -> Tensor:
    """[P]. Whether a round overran has no gradient, so that of a softer measure stands in for it."""
    near_budget = ((stretch.overrun_so_far - TOLERATED) / (OVERRUN_BUDGET - TOLERATED)).clamp(0, 1)
    overrun = price * (OVERRUN_COST + EXCESS_COST * near_budget) * stretch.soft_overrun
    return stretch.unserved + REFUSAL_COST * stretch.refused_first + overrun


def _columns(batch: Batch, cells: int) -> int:
    return max(cells // batch.asked.shape[1], 1)


class _TorchNetwork(Network):
    """The same layers, in torch's own operations, whose gradients are several times as quick."""

    def __call__(self, features: Any) -> Any:
        hidden, layers = features.reshape(len(features), -1), list[Any](self.layers)
        for number, (weight, bias) in enumerate(layers):
            hidden = torch.addmm(bias[:, None], weight, hidden.relu_() if number else hidden)
        return hidden.reshape(len(hidden), *features.shape[1:])


def _with_layers(model: Model, numbers: Sequence[Any], kind: type[Network]) -> Model:
    layers, split = tuple(zip(numbers[::2], numbers[1::2], strict=True)), len(model.factor.layers)

    def rebuilt(network: Network, own: Any) -> Network:
        span: Any = network.span if kind is Network else torch.tensor(network.span, dtype=torch.float32)
        return kind(inputs=network.inputs, layers=own, span=span)

    factor, allocation = rebuilt(model.factor, layers[:split]), rebuilt(model.allocation, layers[split:])
    return replace(model, factor=factor, allocation=allocation)
