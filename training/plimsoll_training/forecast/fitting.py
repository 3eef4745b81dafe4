"""Fits the network ρ → weights by the error of its forecasts, since no true weights exist for Eq. 12."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from plimsoll_policy.load.forecast_model import AHEAD, LEVELS, OUTPUTS, WEIGHTS, Forecast, shapes
from plimsoll_policy.load.records import Floats
from plimsoll_training.forecast.constants import FITTED, fit_constants
from plimsoll_training.forecast.examples import draw_examples

Tensors = dict[str, Tensor]

_BATCH, _HORIZONS_AT_ONCE, _RATE, _DECAY = 384, 3, 4e-3, 0.05
_UPDATES_A_DRAW = 4000  # then the examples are drawn afresh, so that the network cannot learn them by heart
_EXAMPLES_AN_UPDATE, _CHECKED_EXAMPLES = 30, 8000
_LEVELS = torch.tensor(LEVELS)
_LEVEL_WEIGHTS = torch.tensor([0.5, 1.0, 1.5])  # a higher level has a smaller loss, and matters more
# The next hours decide where a pod goes, so those horizons are drawn more often.
_HORIZON_CHANCES = np.where(AHEAD <= 3 * 3600, 2.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class Settings:
    updates: int = 12_000
    wide: int = 64
    narrow: int = 40


def fit(
    sources: Sequence[Sequence[Floats]],
    *,
    seed: int,
    settings: Settings,
    report: Callable[[str], None] = lambda _: None,
) -> Forecast:
    """Each source is a list of series with a value for every window. The last update's network is kept."""
    torch.set_num_threads(1)  # a seed then gives the same bytes on any number of cores
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    needed = shapes(settings.wide, settings.narrow)
    net = {name: _initial(name, shape) for name, shape in needed.items() if name not in FITTED}
    optimiser = torch.optim.AdamW(net.values(), _RATE, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, settings.updates + 1, pct_start=0.1)
    checked = _drawn(rng, sources, min(_CHECKED_EXAMPLES, _EXAMPLES_AN_UPDATE * settings.updates))
    checks: dict[str, object] = {}
    for done in range(0, settings.updates, _UPDATES_A_DRAW):
        updates = min(_UPDATES_A_DRAW, settings.updates - done)
        examples = _drawn(rng, sources, _EXAMPLES_AN_UPDATE * updates)
        for _ in range(updates):
            rows = torch.from_numpy(rng.integers(len(examples["unit"]), size=_BATCH))
            horizons = rng.choice(
                len(AHEAD), (_BATCH, _HORIZONS_AT_ONCE), p=_HORIZON_CHANCES / _HORIZON_CHANCES.sum()
            )
            batch = _batch(examples, rows, torch.from_numpy(horizons))
            optimiser.zero_grad()
            torch.autograd.backward(_loss(outputs(net, batch), batch))
            torch.nn.utils.clip_grad_norm_(net.values(), 1.0)
            optimiser.step()
            schedule.step()
        del examples
        checks = _checks(net, checked)
        report(
            f"{done + updates:,} of {settings.updates:,} updates: "
            + ", ".join(f"{k} {v}" for k, v in checks.items())
        )
    tensors = {name: tensor.detach().numpy() for name, tensor in net.items()}
    plain = draw_examples(
        rng, sources, _EXAMPLES_AN_UPDATE * min(settings.updates, _UPDATES_A_DRAW) // 2, plain=True
    )
    tensors |= fit_constants(Forecast(tensors=tensors), plain, updates=settings.updates // 40 + 1)
    return Forecast(tensors=tensors, recipe={"seed": seed, "settings": asdict(settings), "checks": checks})


def outputs(net: Tensors, batch: Tensors) -> Tensor:
    """`Forecast.outputs` in torch, at the horizons in `batch["horizon"]`: (rows, horizons, OUTPUTS)."""
    rows, horizons = batch["horizon"].shape
    whole = (batch["traits"] @ net["traits"] + net["traits_bias"]).relu() @ net["whole"]
    own = torch.eye(len(AHEAD))[batch["horizon"]] @ net["horizons"]
    hidden = (batch["horizon_traits"] @ net["horizon_traits"] + whole[:, None] + own).relu()
    hidden = (hidden.flatten(0, 1) @ net["hidden"] + net["hidden_bias"]).relu()
    raw = torch.addmm(net["weights_bias"][:, None], net["weights"].T, hidden.T).view(WEIGHTS, OUTPUTS, -1)
    logits, gain, spread = torch.split(raw, [WEIGHTS - 2, 1, 1])
    terms = torch.cat((batch["terms"][:, None].expand(-1, horizons, -1), batch["horizon_terms"]), 2)
    mixed = (logits.softmax(0) * terms.flatten(0, 1).T.contiguous()[:, None]).sum(0)
    out: Tensor = mixed * (1 + gain[0] / 10) + spread[0] * batch["spread"].repeat_interleave(horizons)
    return out.T.reshape(rows, horizons, OUTPUTS)


def _initial(name: str, shape: tuple[int, ...]) -> Tensor:
    deviation = 0 if len(shape) == 1 else 0.01 if name == "weights" else shape[0] ** -0.5
    return (deviation * torch.randn(shape)).requires_grad_()


def _drawn(rng: np.random.Generator, sources: Sequence[Sequence[Floats]], count: int) -> Tensors:
    return {name: torch.from_numpy(values) for name, values in draw_examples(rng, sources, count).items()}


def _batch(examples: Tensors, rows: Tensor, horizons: Tensor) -> Tensors:
    cells = (rows[:, None] * len(AHEAD) + horizons).flatten()
    batch = {name: examples[name].index_select(0, rows) for name in ("terms", "traits", "spread", "unit")}
    for name in "horizon_terms", "horizon_traits", "use", "peak":
        batch[name] = (
            examples[name]
            .flatten(0, 1)
            .index_select(0, cells)
            .view(*horizons.shape, *examples[name].shape[2:])
        )
    return batch | {"horizon": horizons}


def _loss(out: Tensor, batch: Tensors) -> Tensor:
    """The pinball loss of both ranges, and the squared error of the mean. Unseen time costs nothing."""
    unit, use = batch["unit"][:, None, None], batch["use"][:, :, None]
    mean, ranges, peaks = torch.split(out, [1, len(LEVELS), len(LEVELS)], 2)
    # Over the width of the range, which weighs it like the rest and leaves the mean as its minimum.
    width = (ranges[:, :, -1:] - ranges[:, :, :1]).detach().abs() + unit
    squared = (use.nan_to_num() - mean).square() * (use >= 0) / width / 4
    pinball = _pinball(use, ranges) + _pinball(batch["peak"][:, :, None], peaks) / 2
    total: Tensor = ((squared + (pinball * _LEVEL_WEIGHTS).sum(2, keepdim=True)) / unit).mean()
    return total


def _pinball(actual: Tensor, levels: Tensor) -> Tensor:
    miss = (actual.nan_to_num() - levels) * (actual >= 0)
    return miss * (_LEVELS - (miss < 0).float())


@torch.no_grad()
def _checks(net: Tensors, examples: Tensors) -> dict[str, object]:
    """On examples that no update used: the loss, and how often use and its peak stayed under each level."""
    rows = torch.arange(len(examples["unit"]))
    batch = _batch(examples, rows, torch.arange(len(AHEAD)).expand(len(rows), -1))
    out = outputs(net, batch)
    checks: dict[str, object] = {"loss": round(float(_loss(out, batch)), 4)}
    for name, levels in zip(("use", "peak"), torch.split(out[:, :, 1:], len(LEVELS), 2), strict=True):
        under = (batch[name][:, :, None] <= levels.relu())[batch[name] >= 0].float().mean(0)
        checks[f"{name}_under"] = [round(share, 3) for share in under.tolist()]
    return checks
