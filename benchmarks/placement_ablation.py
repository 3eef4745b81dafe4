"""Takes the method's parts away one at a time, on a smaller budget than the shipped model's.

python benchmarks/placement_ablation.py DATA

Every actor learns for one round from the same demonstrations. The shipped model's controller is reused.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from placement_common import composed
from quota_common import heading, row
from stable_baselines3 import PPO

from plimsoll_policy.placement import Pod, load_model
from plimsoll_policy.placement.actor import Actor
from plimsoll_policy.placement.expert import Expert
from plimsoll_simulation.placement import replay
from plimsoll_simulation.placement.cluster import Scheduler
from plimsoll_simulation.placement.environment import PlacementEnvironment, observe
from plimsoll_simulation.placement.plimsoll import Informed, Plimsoll
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Floats, Ints
from plimsoll_training.placement.actor_critic import Learner, Objective
from plimsoll_training.placement.pipeline import imitate
from plimsoll_training.placement.rollouts import Decisions, roll_out
from plimsoll_training.placement.synthesis import integrator

LIKE, DAYS, UPDATES = ("bitbrains-busy", "google-dense"), 3, 2000


class WithoutProfiles(Plimsoll):
    """Sees the nodes' usage and the pods' requests, as the peers do."""

    def record(self, pod: int) -> Pod:
        return replace(super().record(pod), finite=False)

    def sampled(self, pods: Ints, usage: Floats) -> None:
        super().sampled(pods[:0], usage[:0])


class PlainPPO(Informed):
    """One output for each node, trained for as many steps as the demonstrations have."""

    def __init__(self, traces: list[PlacementTrace]) -> None:
        steps = sum(len(trace.pods) for trace in traces)
        learner = PPO(
            "MlpPolicy", PlacementEnvironment(traces), batch_size=256, n_epochs=4, seed=1, device="cpu"
        )
        self._policy = learner.learn(steps).policy

    def choose(self, pod: int, candidates: Ints) -> int:
        with torch.no_grad():
            observation = torch.from_numpy(observe(self, pod, candidates)).reshape(1, -1)
            logits = self._policy.action_net(self._policy.mlp_extractor.forward_actor(observation))[0]
        return int(candidates[logits.numpy()[candidates].argmax()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data, shipped, rng = parser.parse_args().data, load_model(), np.random.default_rng(1)
    torch.set_num_threads(1)
    torch.manual_seed(1)
    training = [composed(data, like, 9501, days=DAYS, split="train") for like in LIKE]
    unseen = [composed(data, like, 9502, days=DAYS) for like in LIKE]
    expert = Expert(shipped.controller, shipped.weights)
    demonstrations = Decisions.join([roll_out(trace, expert, rng)[0] for trace in training])
    # The guard's range is the shipped one, so that it is not what the variants differ in.
    imitation = replace(imitate(demonstrations, rng), low=shipped.actor.low, high=shipped.actor.high)

    def trained(start: Actor = imitation, **changes: float) -> Plimsoll:
        torch.manual_seed(1)
        learner = Learner(start, Objective(**changes))
        learner.learn(demonstrations, np.random.default_rng(1), updates=UPDATES, rate=5e-3)
        return Plimsoll(replace(shipped, actor=learner.actor()))

    def show(name: str, scheduler: Scheduler) -> None:
        measures = [replay(trace, scheduler).measures for trace in unseen]
        hot, stacked = [one["hot_pods"] for one in measures], max(one["stacked"] for one in measures)
        row(name, *(f"{figure:.2f}" for figure in (*hot, sum(hot), stacked)))

    heading("Ablation: hot_pods on workloads left out of training", "Variant", *LIKE, "Sum", "Worst stacked")
    show("irl", whole := trained())
    show("lpv", Plimsoll(shipped, "lpv"))
    show("irl, no profiles", WithoutProfiles(whole.model))
    show("lpv, A = B = I", Plimsoll(replace(shipped, controller=integrator()), "lpv"))
    show(
        "lpv, no control term", Plimsoll(replace(shipped, weights=replace(shipped.weights, control=0)), "lpv")
    )
    show("irl, no inferred reward", trained(replace(imitation, theta=0 * imitation.theta)))
    show("irl, no SLA term", trained(sla_weight=0))
    show("irl, no hindsight", trained(hindsight=0))
    show("Imitation alone", Plimsoll(replace(shipped, actor=imitation)))
    show("Plain PPO", PlainPPO(training))


if __name__ == "__main__":
    main()
