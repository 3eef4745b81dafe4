"""The ledger's nodes: the sum of their pods' footprints, and what measurement adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load.forecast import MEAN, PODS, PRESENT, STEPS, VARIANCE, WIDTH
from plimsoll_policy.load.records import Floats, Indices
from plimsoll_policy.load.rows import Rows

# A node's row is a footprint followed by these columns.
ZONE, CLUSTER, SIZE = slice(WIDTH, WIDTH + 2), slice(WIDTH + 2, WIDTH + 4), WIDTH + 4  # as in features.NAMES
SCALES = slice(WIDTH + 5, WIDTH + 10)  # what turns each block of a footprint into shares of the node
CAPACITY = slice(WIDTH + 10, WIDTH + 12)
ZONE_LOAD = slice(WIDTH + 12, WIDTH + 14)
ZONE_CAPACITY = slice(WIDTH + 14, WIDTH + 16)
SLI_EXCESS = WIDTH + 16  # how far the node's worst optional SLI is over its objective, as a share of it
ZONE_SLI_EXCESS = WIDTH + 17
NODE_WIDTH = WIDTH + 18

BACKGROUND_DOUBT = 0.1**2  # the relative variance of load that belongs to no pod
_ZONE_RANGE, _SIZE_RANGE = 0.15, 0.8  # past these, the actor learns nothing more from the two features
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True, slots=True)
class Summary:
    """The cluster as a whole."""

    load: Floats  # (CPU, memory) over allocatable
    arrival_rate: float  # the share of the cluster's CPU that new pods bring in an hour
    slis_broken: bool = False


class Nodes(Rows):
    def __init__(self) -> None:
        super().__init__(reserved=2**13)
        size = self.reserved
        self.table = np.zeros((size, NODE_WIDTH))
        self.known = np.zeros(size, bool)  # False while only its pods have been seen, or are left
        self.zone = np.zeros(size, np.intp)  # 0 is no zone
        self.background = np.zeros((size, 2))  # measured load that its pods do not account for
        self.doubt = np.zeros((size, 2))  # and the same for the variance
        self.sample = np.zeros((size, 2))
        self.remaining = np.zeros((size, 2))  # of its sample, without the pods that have ended since
        self.measured = np.zeros(size, bool)
        self.sampled_at = np.zeros(size)
        self.window_start = np.zeros(size)
        self.sli_at = np.zeros(size)
        self.zones = {"": 0}
        self.known_row: dict[str, int] = {}

    def set_size(self, row: int, cpu: float, memory: float) -> None:
        self.table[row, CAPACITY] = cpu, memory
        self.table[row, SCALES] = 1 / cpu, 1 / memory, 1 / cpu**2, 1 / memory**2, 0.5

    def claim(self, name: str) -> int:
        row = self.row.get(name)
        return self.add(name) if row is None else row

    def release_if_unused(self, name: str) -> None:
        row = self.row[name]
        if not self.known[row] and self.table[row, PODS] < 0.5:
            self.measured[row] = False
            self.remove(name)

    def find_known(self, names: Sequence[str]) -> Indices:
        rows = self.find(names)
        return np.where(self.known[rows], rows, -1)

    def shift_background(self, rows: Indices, change: Floats) -> None:
        """Adds load that is expected to stay, at every horizon. `rows` must be distinct."""
        self.background[rows] += change
        self.table[rows, MEAN] += change.repeat(STEPS, 1)
        self.table[rows, PRESENT] += change

    def settle_doubt(self, rows: Indices, doubt: Floats) -> None:
        """Sets what a sample adds to the variance of the node's pods, or takes from it."""
        self.table[rows, VARIANCE] += (doubt - self.doubt[rows]).repeat(STEPS, 1)
        self.doubt[rows] = doubt

    def discount(self, row: int, load: Floats) -> None:
        """A pod that the node's sample shows has ended. If the pods were overestimated, so was this one."""
        credit = -self.background[row]
        if credit.max() > _NEGLIGIBLE:
            estimated = np.maximum(self.remaining[row] + credit, load + _NEGLIGIBLE)
            refund = np.maximum(credit, 0) * load / estimated
            self.shift_background(np.array([row]), refund[None])
            self.settle_doubt(np.array([row]), self.doubt[row : row + 1] * (1 - load / estimated))
            load = load - refund
        self.remaining[row] -= load

    def summarise(self, arriving_cores: float) -> Summary:
        """Brings the columns about zones and the cluster up to date."""
        rows = np.flatnonzero(self.known[: self.end])
        if not len(rows):
            return Summary(np.zeros(2), 0.0)
        capacity, zone = self.table[rows, CAPACITY], self.zone[rows]
        load = np.minimum(np.maximum(self.table[rows, PRESENT], 0), capacity)
        columns = (*load.T, *capacity.T, self.table[rows, SLI_EXCESS] * capacity[:, 0])
        totals = np.array([np.bincount(zone, column) for column in columns]).T
        own = totals[zone]
        self.table[rows, ZONE_LOAD] = own[:, :2] / own[:, 2:4]
        self.table[rows, ZONE_CAPACITY] = own[:, 2:4]
        self.table[rows, ZONE_SLI_EXCESS] = own[:, 4] / own[:, 2]
        whole = totals.sum(0)
        self.table[rows, CLUSTER] = mean = whole[:2] / whole[2:4]
        self.table[rows, ZONE] = np.clip(own[:, :2] / own[:, 2:4] - mean, -_ZONE_RANGE, _ZONE_RANGE)
        size = np.log(capacity[:, 0] * len(rows) / whole[2])
        self.table[rows, SIZE] = np.clip(size, -_SIZE_RANGE, _SIZE_RANGE)
        return Summary(mean, arriving_cores / whole[2], bool(whole[4]))
