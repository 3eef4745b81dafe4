"""Reading usage goes in small steps, and calls go first."""

import asyncio
import json
import re

import pytest

from plimsoll_extender.feed.sampling import Sampler
from plimsoll_extender.responsiveness import Calls
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.usage.metrics_api import Sample, read_sample
from tests.extender.rig import Rig, pod


class ManyPods:
    async def pods(self):
        yield [Sample(f"team/{number}", 0, 15, 1, 1) for number in range(2050)]

    async def nodes(self, known):
        yield []


def recording(rig):
    steps = []
    rig.cluster.ledger.learn_from_pods = lambda uids, *_: steps.append(("ledger", len(uids))) or []
    rig.cluster.workloads.pods_sampled = lambda samples: steps.append(("advisor", len(samples)))
    return steps, Sampler(rig.cluster, ManyPods(), rig.metrics)


async def call(rig, body_comes):
    async def receive():
        await body_comes()
        return {"body": json.dumps({"Pod": pod(), "NodeNames": rig.names}).encode()}

    async def send(message):
        assert message.get("status", 200) == 200

    await rig.app({"type": "http", "method": "POST", "path": "/prioritize", "headers": []}, receive, send)


async def test_no_step_is_taken_between_a_calls_head_and_its_body():
    rig = Rig(2)
    steps, sampler = recording(rig)
    reading = asyncio.create_task(sampler.read_once())

    async def a_few_turns():
        for _ in range(5):
            await asyncio.sleep(0)

    while not steps:
        await asyncio.sleep(0)
    before = len(steps)
    await call(rig, a_few_turns)
    assert len(steps) == before
    await reading

    for taker, most in ("ledger", 240), ("advisor", 60):
        sizes = [size for name, size in steps if name == taker]
        assert (sum(sizes), max(sizes)) == (2050, most)


async def test_the_loop_turns_between_the_slices_of_different_tasks():
    calls, seen = Calls(), []

    def slices(name):
        for _ in range(3):
            seen.append(name)
            yield
        return name

    both = asyncio.gather(calls.between(slices("a")), calls.between(slices("b")))
    while not both.done():
        seen.append(".")
        await asyncio.sleep(0)

    assert both.result() == ["a", "b"]
    assert re.fullmatch(r"(\.{3,}a\.{3,}b){3}\.+", "".join(seen))


async def test_a_caller_that_stalls_does_not_stop_the_reading():
    rig = Rig(2)
    steps, sampler = recording(rig)
    stalled = asyncio.create_task(call(rig, asyncio.Event().wait))

    await asyncio.wait_for(sampler.read_once(), 30)

    assert sum(size for _, size in steps) == 2 * 2050
    stalled.cancel()


@pytest.mark.parametrize(
    "text", ["123456789n", "812Ki", "0n", "25m", "1.5Gi", "7", 7, "-3n", "n", "²n", "9" * 400 + "n"]
)
def test_the_quick_reading_of_usage_agrees_with_that_of_any_quantity(text):
    item = {"metadata": {"name": "a"}, "timestamp": "2027-01-01T00:00:00Z", "usage": {"cpu": text}}

    cores = read_sample(json.dumps(item).encode()).cpu

    assert cores == pytest.approx(amount(text, float("nan")), nan_ok=True)
