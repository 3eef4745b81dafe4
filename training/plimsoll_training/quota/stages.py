"""Trains a model: first the rule's constants, then the two networks."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any, Protocol

import numpy as np

from plimsoll_policy.models.files import ModelFile
from plimsoll_policy.quota import Model
from plimsoll_policy.quota.proposers.constants import Guard, Mode
from plimsoll_policy.quota.proposers.features import RANKED
from plimsoll_traces import QuotaTrace, TraceError
from plimsoll_traces.composing.series import Series
from plimsoll_training.quota.actor_critic import ActorCritic
from plimsoll_training.quota.batches import Batch
from plimsoll_training.quota.blank import blank_model, widened
from plimsoll_training.quota.descent import Descent
from plimsoll_training.quota.episodes import check_length
from plimsoll_training.quota.pools import draw_batches
from plimsoll_training.quota.settings import Algorithm, Settings
from plimsoll_training.resuming import Checkpoint

RULE_SHARE = 0.1  # of the time
_POOLS_FOR_UPDATE = 4  # a short run draws no more than it needs


class Learner(Protocol):
    rng: np.random.Generator
    interactions: int
    keeps_best: bool

    def model(self) -> Model: ...
    def epoch(self, last: dict[str, Any], advance: Callable[[float], None]) -> None: ...
    def validate(self, last: dict[str, Any] | None) -> dict[str, Any]: ...
    def saved(self) -> list[Any]: ...
    def restore(self, saved: list[Any]) -> None: ...


def train(
    traces: Sequence[QuotaTrace],
    *,
    seed: int,
    settings: Settings,
    sources: Sequence[Series] = (),
    start: ModelFile | None = None,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[float], None] = lambda share_done: None,
) -> ModelFile:
    """From a `start`, the rule is kept, but for any part of it that an earlier format lacked."""
    check_length(traces)
    blank_rng, pools_rng, rule_rng, networks_rng = np.random.default_rng(seed).spawn(4)
    model = Model.from_file(start) if start else blank_model(blank_rng)
    settings = replace(settings, algorithm=algorithm_for(start, settings.algorithm))
    if settings.algorithm != "pathwise" and not traces:
        raise TraceError(f"{settings.algorithm} learns from traces: name at least one")
    if settings.algorithm != "pathwise" and start and sources:
        raise TraceError(f"{settings.algorithm} fine-tunes on traces alone, and would not use the sources")

    @cache
    def pools() -> list[Batch]:
        count = max(min(settings.drawn, _POOLS_FOR_UPDATE * settings.epochs * settings.updates), 1)
        return draw_batches(pools_rng, traces, sources, rounds=settings.rounds, count=count)

    # 1. Fit the rule, unless that has been done. With a newer guard, its loans must be fitted again.
    unfitted = () if start else settings.modes
    if start and settings.algorithm == "pathwise" and model.rule.guards[Mode.LEND] is not Guard.LOANS:
        model, unfitted = widened(model), (Mode.LEND,)
    done, notes = RULE_SHARE if unfitted else 0.0, {}
    if checkpoint and (saved := checkpoint.load()):
        model = Model.from_file(replace(model.to_file(recipe={}, credit=[]), tensors=saved["best"]))
        notes = saved["notes"]
    elif unfitted:
        fewer = replace(settings, modes=unfitted, updates=-(-settings.updates // 8))
        fitting = Descent("rule", model, pools(), rule_rng, fewer)
        own = checkpoint and rule_stage(checkpoint)
        file = run_epochs(fitting, fewer.epochs, own, lambda part: progress(done * part))
        model, notes = Model.from_file(file), {"rule": file.recipe}

    # 2. Train the networks.
    learner: Learner
    if settings.algorithm == "pathwise":
        learner = Descent("networks", model, pools(), networks_rng, settings)
    else:
        learner = ActorCritic(model, traces, networks_rng, settings)
    file = run_epochs(
        learner, settings.epochs, checkpoint, lambda part: progress(done + (1 - done) * part), notes
    )

    recipe = {
        "seed": seed,
        "settings": asdict(settings),
        "traces": [trace.provenance.recipe for trace in traces],
        "sources": [series.source for series in sources],
    }
    credits = [
        *(t.provenance.credit for t in traces),
        *(s.credit for s in sources),
        start.credit if start else (),
    ]
    return replace(file, recipe=recipe | file.recipe, credit=sorted({line for c in credits for line in c}))


def algorithm_for(start: ModelFile | None, wanted: Algorithm) -> Algorithm:
    """Networks that rank the teams have no gradient through that, so they go on as they were trained."""
    ranks = start and RANKED.intersection(Model.from_file(start).allocation.inputs)
    return "sac" if ranks and wanted == "pathwise" else wanted


def rule_stage(checkpoint: Checkpoint) -> Checkpoint:
    """The same file, while it holds the state of the rule's fitting."""
    return replace(checkpoint, run=f"{checkpoint.run} rule")


def run_epochs(
    learner: Learner,
    epochs: int,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[float], None] = lambda share_done: None,
    notes: dict[str, Any] | None = None,
) -> ModelFile:
    """Returns the model of the last epoch, or of the one that scored best on pools which were set aside."""
    file = learner.model().to_file(recipe={}, credit=[])
    if checkpoint and (saved := checkpoint.load()):
        learner.restore(saved["learner"])
        learner.rng.bit_generator.state, learner.interactions = saved["rng"], saved["interactions"]
        history, best = saved["history"], saved["best"]
    else:
        history, best = [learner.validate(None)], file.tensors

    done = float(len(history) - 1)

    def best_epoch() -> int:
        if not learner.keeps_best:
            return len(history) - 1
        return max(range(1, len(history)), key=lambda epoch: history[epoch]["total"], default=0)

    def advance(part: float) -> None:
        nonlocal done
        done += part
        progress(done / epochs)

    for epoch in range(len(history), epochs + 1):
        learner.epoch(history[-1], advance)
        history.append(learner.validate(history[-1]))
        if best_epoch() == epoch:
            best = learner.model().to_file(recipe={}, credit=[]).tensors
        if checkpoint:
            state = {"learner": learner.saved(), "rng": learner.rng.bit_generator.state, "history": history}
            checkpoint.save(state | {"best": best, "interactions": learner.interactions, "notes": notes})
    # The first validation is from before any learning.
    recipe = {"interactions": learner.interactions, "validation": history, "chosen_epoch": best_epoch()}
    return replace(file, tensors=best, recipe=recipe | (notes or {}))
