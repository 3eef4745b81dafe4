"""Builders for the sizing engine's inputs, and an Advisor with a frozen model."""

from pathlib import Path

import numpy as np

from plimsoll_policy.load import Ledger
from plimsoll_policy.load.forecast_model import load_forecast
from plimsoll_policy.sizing import (
    Advisor,
    Constraints,
    Container,
    Need,
    Needs,
    Pod,
    Shape,
    Size,
    Workload,
    plan,
)
from plimsoll_policy.sizing.margins import Margins

GIB, HOUR, DAY = 2.0**30, 3600.0, 86400.0
MONDAY = 20_000 * DAY + 3 * DAY
NOW = MONDAY + 30 * DAY
KEY = "team/Deployment/web"
WRITTEN, NO_LIMIT = Size(2.0, 4 * GIB), Size()
FORECAST = load_forecast(Path(__file__).parents[1] / "load/forecast-1.safetensors")


def container(name="app", written=WRITTEN, current=None, limit=NO_LIMIT, **rest):
    return Container(name=name, written=written, current=current or written, limit=limit, **rest)


def pod(name="a", *containers, init=(), **rest):
    shape = Shape(containers=containers or (container(),), init_containers=init)
    defaults = {
        "replica": name,
        "node": "" if rest.get("phase") else "n",
        "sized": shape.current != shape.written,
    }
    return Pod(name=name, shape=shape, **defaults | rest)


def lowered(name="a", cpu=0.3, **rest):
    return pod(name, container(current=Size(cpu, GIB)), **rest)


def need(cpu=0.3, memory=GIB, **rest):
    return Need(cpu=cpu, memory=memory, **{"peak_cpu": cpu} | rest)


def needs(app=None, *, state="ready", days=30, containers=None, **rest):
    return Needs(
        state=state, observed_seconds=days * DAY, containers=containers or {"app": app or need()}, **rest
    )


def constraints(**rest):
    return Constraints(**{"largest_node": Size(16, 64 * GIB)} | rest)


def planned(pods, known=None, *, now=NOW, limits=None, key=KEY, **workload):
    return plan(Workload(key=key, needs=known or needs(), **workload), pods, limits or constraints(), now)


def first(one, known=None, **rest):
    """The plan of a pod that has one more replica beside it."""
    return planned([one, Pod(name="other", shape=one.shape, node="n")], known, **rest).pods[0]


MARGINS = Margins(
    mean=0.85,
    spread=0.5,
    later=1,
    noise=0.8,
    surge=1.6,
    least_raise=1.15,
    least_cut=1.9,
    least_lasting_cut=1.2,
)


class Learner:
    def __init__(self, step=900.0, kind="service", learn_for=DAY):
        ledger = Ledger(max_sample_age=max(180, 2 * step))
        self.advisor = Advisor(ledger, learn_for=learn_for, margins=MARGINS, forecast=FORECAST)
        self.advisor.track(KEY, kind)
        self.step, self.now = step, MONDAY

    def recall(self, days, cores, gib=lambda time: 1.0, replicas=2):
        """As from Prometheus. `cores` and `gib` take the seconds since a Monday's midnight."""
        times = self.now + np.arange(300, days * DAY + 1, 300)
        cpu, memory = ([series(time - MONDAY) for time in times] for series in (cores, gib))
        self.advisor.recall(KEY, "app", times, cpu, np.multiply(memory, GIB), np.full(len(times), replicas))
        self.now = times[-1]
        return self

    def run(self, seconds, usage, **around):
        """`usage` gives {replica: (cores, GiB)}, or {(replica, container): ...}, or is that."""
        for _ in range(round(seconds / self.step)):
            self.now += self.step
            used = usage(self.now - MONDAY) if callable(usage) else usage
            replicas, containers = zip(
                *(key if isinstance(key, tuple) else (key, "app") for key in used), strict=True
            )
            amounts = np.array(list(used.values())) * [1, GIB]
            self.advisor.containers_sampled(
                [KEY] * len(used), replicas, containers, amounts, self.now, **around
            )
            self.advisor.review(self.now)
        return self

    @property
    def needs(self):
        return self.advisor.needs(KEY)

    def sizes(self, *pods, **rest):
        return [each.sizes["app"] for each in planned(pods, self.needs, now=self.now, **rest).pods]


def office(time):
    day, hour = divmod(time / HOUR, 24)
    return 2.0 if day % 7 < 5 and 8 < hour <= 18 else 0.1
