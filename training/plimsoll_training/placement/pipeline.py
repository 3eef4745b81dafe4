"""The whole of training, from traces to a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch

from plimsoll_policy.placement import Model
from plimsoll_policy.placement.actor import REWARD_ROWS, Actor
from plimsoll_policy.placement.controller import Controller
from plimsoll_policy.placement.expert import Expert, Weights
from plimsoll_policy.placement.goals import REWARDED, Goal
from plimsoll_policy.placement.placer import Scorer
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import DAY
from plimsoll_training.placement.actor_critic import Learner, Objective, untrained_actor
from plimsoll_training.placement.drills import drill
from plimsoll_training.placement.errors import TrainingError
from plimsoll_training.placement.identification import identify
from plimsoll_training.placement.probing import probe
from plimsoll_training.placement.reward import infer_reward
from plimsoll_training.placement.rollouts import Decisions, roll_out
from plimsoll_training.placement.synthesis import synthesise
from plimsoll_training.placement.trust import standardisation, widen_trust
from plimsoll_training.resuming import Checkpoint

Report = Callable[[str], None]

MIN_DECISIONS = 50
_IRL_DECISIONS = 6000
_PROBED_TRACES, _PROBED_SECONDS = 3, 3 * DAY // 2
_EPISODE_PODS = 60_000  # a longer trace is replayed a stretch at a time
_RATE, _FINE_TUNING_RATE = 5e-3, 1e-3
_PODS_FOR_A_DRILL, _DRILL_WEIGHT = 1500, 0.2  # drills weigh this much beside the replay they are cut from


@dataclass(frozen=True, kw_only=True)
class Settings:
    rounds: int = 3  # the first learns from the expert's replays, and each later one adds the actor's own
    updates: int = 3000  # gradient steps in a round
    objective: Objective = field(default_factory=Objective)


def train(
    traces: Sequence[PlacementTrace],
    *,
    seed: int,
    settings: Settings,
    goal: Goal = "spread",
    start: Model | None = None,
    checkpoint: Checkpoint | None = None,
    report: Report = lambda _: None,
) -> Model:
    """Trains the actor for one goal. `start` gives the rest, and the actor to go on from if it has one."""
    if goal == "pack" and start is None:
        report("Training to spread first, since a model file serves both goals")
        start = train(traces, seed=seed, settings=settings, report=report)
    torch.set_num_threads(1)  # a seed then gives the same bytes on any number of cores
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    controller, recipe = (start.controller, start.recipe) if start else design_expert(traces, rng, report)
    tuned = actor = start.actor_for(goal) if start else None
    batches: list[Decisions] = []
    if actor is None:
        expert = Expert(controller, start.weights_for(goal) if start else Weights())
        batches.append(_replays(_share(traces, 0, settings.rounds, rng), expert, goal, rng, report))
        actor = imitate(batches[0], rng, goal)
        report("Inferred reward, for each standard deviation of a feature:")
        for name, weight in zip(REWARDED[goal], actor.theta, strict=True):
            report(f"  {name:<20}{weight:+7.2f}")
    model = start or Model(controller=controller, weights=Weights(), actor=actor)
    learner = Learner(actor, settings.objective, model.packing_weights)

    first_round = 0
    if checkpoint and (state := checkpoint.load()):
        learner.load_state_dict(state["networks"])
        learner.optimiser.load_state_dict(state["optimiser"])
        rng.bit_generator.state, first_round = state["random"], state["round"]
        batches = [Decisions(**batch) for batch in state["batches"]]
        report(f"Resuming after round {first_round}")
    for number in range(first_round, settings.rounds):
        report(f"Actor-critic, round {number + 1} of {settings.rounds}")
        if len(batches) == number:
            batches.append(
                _replays(_share(traces, number, settings.rounds, rng), learner.actor(), goal, rng, report)
            )
        decisions = Decisions.join(batches)
        learner.learn(decisions, rng, updates=settings.updates, rate=_FINE_TUNING_RATE if tuned else _RATE)
        if checkpoint:
            checkpoint.save(_state(learner, batches, rng, number + 1))

    decisions = Decisions.join(batches)
    actor = widen_trust(learner.actor(), decisions)
    changed = _changed_without_reward(actor, decisions)
    report(f"λ = {settings.objective.sla_weight:g}. With θ = 0, {changed:.1%} of the decisions would change.")
    before = recipe.get("packing", {}) if goal == "pack" else recipe
    made = before | {
        "seed": seed,
        "settings": asdict(settings),
        "traces": [trace.provenance.recipe for trace in traces],
        "changed_without_reward": round(changed, 4),
    }
    if tuned:
        made["fine_tunings"] = before.get("fine_tunings", 0) + 1
    credit = sorted({*model.credit, *(line for trace in traces for line in trace.provenance.credit)})
    if goal == "pack":
        return replace(model, packing_actor=actor, recipe=recipe | {"packing": made}, credit=credit)
    return replace(model, actor=actor, recipe=made, credit=credit)


def design_expert(
    traces: Sequence[PlacementTrace], rng: np.random.Generator, report: Report
) -> tuple[Controller, dict[str, Any]]:
    """Identification and the LMI. Also returns what they found, for the model's recipe."""
    report("Identifying the load model")
    spread = traces[:: -(-len(traces) // _PROBED_TRACES)]
    found = identify(probe([_episode(trace.window(0, _PROBED_SECONDS), rng) for trace in spread], rng), rng)
    report(
        f"  held-out error {found.error:.4f}, against {found.identity_error:.4f} for A = B = I; "
        f"{found.affine_error:.3f} from affine; stabilisable at every vertex"
    )
    controller = synthesise(A=found.A, B=found.B, Q=np.eye(2), R=np.eye(2), bounds=found.bounds)
    report(f"  the LMI is feasible, with trace(P) = {np.trace(controller.P):.2f}")
    checks = {name: round(getattr(found, name), 5) for name in ("error", "identity_error", "affine_error")}
    return controller, {"identification": checks}


def imitate(demonstrations: Decisions, rng: np.random.Generator, goal: Goal = "spread") -> Actor:
    centre, scale = standardisation(demonstrations)
    rows = rng.permutation(len(demonstrations))[:_IRL_DECISIONS]
    phi = ((demonstrations.features[rows] - centre) / scale)[:, :, REWARD_ROWS[goal]]
    theta = infer_reward(phi, demonstrations.feasible[rows], np.zeros(len(rows), np.intp))
    return untrained_actor(demonstrations, theta, centre, scale, goal)


def _share(
    traces: Sequence[PlacementTrace], number: int, rounds: int, rng: np.random.Generator
) -> Iterator[PlacementTrace]:
    """Deals the traces out over the rounds. If they are few, every round replays them all."""
    for trace in traces[number::rounds] if len(traces) >= 2 * rounds else traces:
        yield _episode(trace, rng)


def _episode(trace: PlacementTrace, rng: np.random.Generator) -> PlacementTrace:
    steps = max(trace.steps * _EPISODE_PODS // max(len(trace.pods), 1), int(1.5 * DAY) // trace.step)
    if steps >= trace.steps:
        return trace
    first = int(rng.integers(trace.steps - steps + 1))
    return trace.window(first * trace.step, (first + steps) * trace.step)


def _replays(
    traces: Iterator[PlacementTrace], policy: Scorer, goal: Goal, rng: np.random.Generator, report: Report
) -> Decisions:
    parts: list[Decisions] = []
    for trace in traces:
        decisions, result = roll_out(trace, policy, rng, goal=goal)
        parts += (
            decisions,
            _drills(trace, policy, goal, rng, weight=_DRILL_WEIGHT * float(decisions.weight.sum())),
        )
        who = "expert" if isinstance(policy, Expert) else "actor"
        report(
            f"  the {who} placed {len(result.decisions):,} pods: hot_pods {result.measures['hot_pods']:.2f}"
        )
    joined = Decisions.join(parts)
    if len(joined) < MIN_DECISIONS:
        raise TrainingError(
            f"training needs {MIN_DECISIONS} pods with a choice of nodes, and the traces gave {len(joined)}"
        )
    return joined


def _drills(
    trace: PlacementTrace, policy: Scorer, goal: Goal, rng: np.random.Generator, *, weight: float
) -> Decisions:
    parts, count = [], 2 + len(trace.pods) // _PODS_FOR_A_DRILL
    for _ in range(count):
        cut, handicaps = drill(trace, rng)
        decisions = roll_out(cut, policy, rng, handicaps, goal)[0]
        # A softer weighting than in a replay, or the cold start would be all that a drill teaches.
        soft = np.sqrt(decisions.weight)
        parts.append(replace(decisions, weight=soft * (weight / count / max(float(soft.sum()), 1e-9))))
    return Decisions.join(parts)


def _state(learner: Learner, batches: list[Decisions], rng: np.random.Generator, done: int) -> dict[str, Any]:
    return {
        "networks": dict(learner.state_dict()),
        "optimiser": learner.optimiser.state_dict(),
        "batches": [vars(batch) for batch in batches],
        "random": rng.bit_generator.state,
        "round": done,
    }


def _changed_without_reward(actor: Actor, decisions: Decisions) -> float:
    rows = slice(None, None, 1 + len(decisions) // 20_000)
    feasible = decisions.feasible[rows]
    described = decisions.features[rows].reshape(feasible.size, -1).T
    with_reward, without = (
        np.where(feasible, policy.logits(described).reshape(feasible.shape), -np.inf).argmax(1)
        for policy in (actor, replace(actor, theta=np.zeros_like(actor.theta)))
    )
    return float((with_reward != without).mean())
