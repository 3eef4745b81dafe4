from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from plimsoll_policy.models.files import read_model, shipped_path
from plimsoll_policy.quota import Model
from plimsoll_policy.quota.proposers.constants import Mode
from plimsoll_policy.quota.proposers.masp import Network
from plimsoll_simulation.quota import replay
from plimsoll_traces import TraceError
from plimsoll_traces.composing import QuotaRecipe, compose_quota
from plimsoll_traces.composing.generating import generate_demand
from plimsoll_training.quota import Settings, train
from plimsoll_training.quota.actor_critic import adapted
from plimsoll_training.quota.agents import Agent, Transitions
from plimsoll_training.quota.exploration import pooled_ratios
from plimsoll_training.resuming import Checkpoint

TRACES = [compose_quota(QuotaRecipe(seed=1, tenants=5, days=1, step=3600))]
TINY = Settings(modes=(Mode.LEND,), epochs=2, pools=2, updates=5, batch=16)
SHIPPED = read_model(shipped_path("quota"), "quota")
train = partial(train, start=SHIPPED)  # with no start, the rule would be fitted first
either_algorithm = pytest.mark.parametrize("algorithm", ["ddpg", "sac"])


def same(one, other):
    return all(np.array_equal(tensor, other.tensors[name]) for name, tensor in one.tensors.items())


@pytest.mark.parametrize(("algorithm", "alpha", "best"), [("ddpg", 0, 0.5), ("ddpg", 1, 0), ("sac", 0, 0.5)])
def test_an_agent_finds_the_action_that_is_best_for_the_communicated_reward(algorithm, alpha, best):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    settings = Settings(algorithm=algorithm, discount=0, restraint=0, batch=64, learning_rate=0.01)
    shapes = (32, 1), (32, 32), (1, 32)
    layers = tuple((rng.normal(0, 0.2, shape), rng.normal(0, 0.2, shape[0])) for shape in shapes)
    agent = Agent(
        Network(inputs=("load",), layers=layers, span=np.eye(1)), critic_extras=0, settings=settings
    )
    state = rng.choice([-1, 1], (1000, 1)).astype(np.float32)
    action = rng.uniform(-1, 1, 1000).astype(np.float32)
    own, other = -((action - 0.5 * state[:, 0]) ** 2), -((action + 0.5 * state[:, 0]) ** 2)
    agent.remember(Transitions(state, action[:, None], own, other, state))
    agent.learn(rng, alpha=alpha, updates=250)
    learnt = np.tanh(agent.network()(np.array([[-1, 1]], dtype=np.float32))[0])
    assert learnt == pytest.approx([-best, best], abs=0.15)


@either_algorithm
def test_a_seed_repeats_exactly_and_gives_a_model_that_serves(algorithm):
    settings = replace(TINY, algorithm=algorithm)
    first, again, other = (train(TRACES, seed=seed, settings=settings) for seed in (1, 1, 2))
    assert same(first, again)
    assert not same(first, other)
    assert replay(TRACES[0], model=Model.from_file(first)).fallbacks == 0


@either_algorithm
def test_an_interrupted_run_ends_as_an_unbroken_one_does(tmp_path, algorithm):
    settings = replace(TINY, algorithm=algorithm)
    checkpoint = Checkpoint(path=tmp_path / "checkpoint", run="test")
    train(TRACES, seed=1, settings=replace(settings, epochs=1), checkpoint=checkpoint)
    shares_done = []
    resumed = train(TRACES, seed=1, settings=settings, checkpoint=checkpoint, progress=shares_done.append)
    unbroken = train(TRACES, seed=1, settings=settings)
    assert 0.5 < shares_done[0] < shares_done[-1] == pytest.approx(1)
    assert same(resumed, unbroken)
    assert resumed.recipe == unbroken.recipe


@either_algorithm
def test_training_from_a_model_starts_with_its_policies(algorithm):
    settings = replace(TINY, algorithm=algorithm)
    start = train(TRACES, seed=1, settings=settings)
    assert same(train(TRACES, seed=2, settings=replace(settings, epochs=0), start=start), start)


def test_a_model_of_the_first_format_is_trained_further_as_it_was_trained():
    start = read_model(Path(__file__).parents[2] / "policy/quota/format-1.safetensors", "quota")
    further = train(TRACES, seed=1, settings=TINY, start=start)
    assert further.recipe["settings"]["algorithm"] == "sac"
    assert Model.from_file(further).rule == Model.from_file(start).rule


@pytest.mark.parametrize(
    ("alpha", "previous", "current", "expected"),
    [
        (1, 0.8, 0.6, 1.5),
        (1, -0.4, -0.5, 1.5),
        (1, -0.4, -0.3, 0.5),
        (0.1, 0.4, 0.8, 0),
        (19.9, 0.8, 0.1, 20),
    ],
)
def test_a_weight_rises_when_its_measure_worsens_and_stays_in_range(alpha, previous, current, expected):
    assert adapted(alpha, previous=previous, current=current, beta=2) == pytest.approx(expected, abs=1e-4)


def test_the_factor_critic_sees_the_ratios_of_those_who_ask():
    pooled = pooled_ratios(np.array([[0.2], [0.6], [1.0]]), np.array([[30.0], [10], [0]]))
    assert pooled[0] == pytest.approx([0.4, 0.2, 0.3])


def test_sources_that_would_be_credited_but_not_used_are_refused():
    source = generate_demand(np.random.default_rng(1), days=1, tenants=2, burstiness=0.5)
    with pytest.raises(TraceError, match="would not use the sources"):
        train(TRACES, seed=1, settings=replace(TINY, algorithm="sac"), sources=[source])


def test_a_trace_too_short_to_learn_from_is_refused():
    with pytest.raises(TraceError, match="has 3 steps"):
        train([TRACES[0].window(0, 3 * 3600)], seed=1, settings=TINY)


def test_recorded_commands_lead_from_nothing_to_the_shipped_model():
    first, _, start = SHIPPED.recipe["command"].partition(" --from ")
    earlier = read_model(Path(__file__).parents[3] / "training/start" / start, "quota").recipe["command"]
    assert first.startswith("plimsoll train quota --source")
    assert earlier.startswith("plimsoll train quota --source") and "--from" not in earlier
