"""Trains a model: first the rule's constants, then the two networks."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, Protocol

import numpy as np

from plimsoll_policy.models.files import ModelFile
from plimsoll_policy.quota import Model, load_model
from plimsoll_traces import QuotaTrace
from plimsoll_training.quota.actor_critic import ActorCritic
from plimsoll_training.quota.settings import Settings
from plimsoll_training.resuming import Checkpoint


class Learner(Protocol):
    interactions: int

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
    start: ModelFile | None = None,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[float], None] = lambda epochs_done: None,
) -> ModelFile:
    rng = np.random.default_rng(seed)
    learner = ActorCritic(Model.from_file(start) if start else load_model(), traces, rng, settings)
    best = run_epochs(learner, rng, settings.epochs, checkpoint=checkpoint, progress=progress)
    recipe = {"seed": seed, "settings": asdict(settings), "traces": [t.provenance.recipe for t in traces]}
    credit = {line for trace in traces for line in trace.provenance.credit} | set(
        start.credit if start else ()
    )
    return replace(best, recipe=recipe | best.recipe, credit=sorted(credit))


def run_epochs(
    learner: Learner,
    rng: np.random.Generator,
    epochs: int,
    *,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[float], None] = lambda epochs_done: None,
) -> ModelFile:
    """Returns the model of the epoch that scored best on pools which were set aside at the start."""
    file = learner.model().to_file(recipe={}, credit=[])
    if checkpoint and (saved := checkpoint.load()):
        learner.restore(saved["learner"])
        rng.bit_generator.state, learner.interactions = saved["rng"], saved["interactions"]
        history, best = saved["history"], saved["best"]
    else:
        history, best = [learner.validate(None)], file.tensors

    def best_epoch() -> int:
        return max(range(1, len(history)), key=lambda epoch: history[epoch]["total"], default=0)

    def advance(part: float) -> None:
        nonlocal done
        progress(done := done + part)

    for epoch in range(len(history), epochs + 1):
        done = float(epoch - 1)
        learner.epoch(history[-1], advance)
        history.append(learner.validate(history[-1]))
        if best_epoch() == epoch:
            best = learner.model().to_file(recipe={}, credit=[]).tensors
        if checkpoint:
            state = {"learner": learner.saved(), "rng": rng.bit_generator.state, "history": history}
            checkpoint.save(state | {"best": best, "interactions": learner.interactions})
    # The first validation is from before any learning.
    recipe = {"interactions": learner.interactions, "validation": history, "chosen_epoch": best_epoch()}
    return replace(file, tensors=best, recipe=recipe)
