"""Runs rounds as the operator does: it writes what was decided, and keeps the memory."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from plimsoll_policy.quota import Limits, Memory, Snapshot, decide, load_model

HOUR = 3600
NONE = np.nan
SHIPPED = load_model()
FORMAT_1 = load_model(Path(__file__).with_name("format-1.safetensors"))
FORMAT_2 = load_model(Path(__file__).with_name("format-2.safetensors"))
FORMAT_3 = load_model(Path(__file__).with_name("format-3.safetensors"))


def table(rows):
    rows = np.array(rows, dtype=float)
    return rows[:, None] if rows.ndim == 1 else rows


def always(network, *outputs):
    *hidden, (weight, _) = network.layers
    return replace(network, layers=(*hidden, (0 * weight, np.array(outputs, dtype=np.float32))))


class Rounds:
    def __init__(self, *, capacity, asked, resources=("requests.cpu",), model=SHIPPED, limits=None, **tables):
        asked = table(asked)
        tables = {"quota": asked * NONE, "used": np.zeros_like(asked)} | tables
        self.pool = Snapshot(
            tenants=tuple(f"team-{row}" for row in range(len(asked))),
            resources=resources,
            capacity=np.array(capacity, dtype=float, ndmin=1),
            asked=asked,
            **{name: table(rows) for name, rows in tables.items()},
        )
        self.limits, self.model, self.memory, self.now = limits or Limits(), model, Memory(), 1.8e9

    def run(self, after=1, **changes):
        """Returns the firm quotas of the first resource."""
        self.now += after
        self.pool = replace(self.pool, **{name: table(rows) for name, rows in changes.items()})
        self.last = decide(self.pool, self.limits, self.memory, model=self.model, now=self.now)
        self.pool, self.memory = (
            replace(self.pool, quota=self.last.quota, lent=self.last.lent),
            self.last.memory,
        )
        return self.last.quota[:, 0].tolist()

    def run_for(self, seconds, every=600):
        return [self.run(every) for _ in range(seconds // every)]

    @property
    def lent(self):
        return self.last.lent[:, 0].tolist()

    @property
    def totals(self):
        return (self.last.quota + self.last.lent)[:, 0].tolist()

    @property
    def reasons(self):
        return self.last.reason.max(axis=1).tolist()
