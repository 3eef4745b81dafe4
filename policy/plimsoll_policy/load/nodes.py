"""The ledger's nodes: the sum of their pods' footprints, and what measurement adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load.forecast import MEAN, PODS, PRESENT, REQUEST, SERIES, STEPS, VARIANCE, WIDTH
from plimsoll_policy.load.records import CPU, PAIR, Floats, Indices
from plimsoll_policy.load.rows import Columns, Rows, blank

# A node's row is a footprint followed by these columns.
_columns = Columns(WIDTH)
CAPACITY, ZONE_CAPACITY, ZONE_LOAD = (_columns.block(PAIR) for _ in range(3))
CLUSTER, ZONE = _columns.block(PAIR), _columns.block(PAIR)  # its load, and the zone's less that
SIZE = _columns.one()  # log of the node's CPU over the average node's
SCALES = _columns.block(SERIES.stop // STEPS)  # what turns each series of a footprint into shares of the node
SLI_EXCESS = _columns.one()  # how far the node's worst optional SLI is over its objective, as a share of it
ZONE_SLI_EXCESS = _columns.one()
STARTING = _columns.one()  # cores that its pods will use on top, until they are ready
PER_SLOT = _columns.one()  # the share of its pod slots that one pod takes, or 0
LEAVING = _columns.one()  # 1 if an autoscaler is about to remove it

BACKGROUND_DOUBT = 0.1**2  # the relative variance of load that belongs to no pod
_ZONE_RANGE, _SIZE_RANGE = 0.15, 0.8  # past these, the actor learns nothing more from the two features
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True, slots=True)
class Summary:
    """The cluster as a whole."""

    load: Floats  # (CPU, memory) over allocatable
    arrival_rate: float  # the share of the cluster's CPU that new pods bring in an hour
    slis_broken: bool = False
    leaving: bool = False  # some node is
    use_per_request: float = 1.0  # of CPU


class Nodes(Rows):
    def __init__(self) -> None:
        super().__init__(reserved=2**13)
        size = self.reserved
        self.table = blank((size, _columns.width))
        self.known = blank(size, bool)  # False while only its pods have been seen, or are left
        self.zone = blank(size, np.intp)  # 0 is no zone
        self.background = blank((size, PAIR))  # measured load that its pods do not account for
        self.doubt = blank((size, PAIR))  # and the same for the variance
        self.sample = blank((size, PAIR))
        self.remaining = blank((size, PAIR))  # of its sample, without the pods that have ended since
        self.measured = blank(size, bool)
        self.sampled_at = blank(size)
        self.window_start = blank(size)
        self.sli_at = blank(size)
        self.zones = {"": 0}
        self.known_row: dict[str, int] = {}

    def set_size(self, row: int, capacity: list[float]) -> None:
        self.table[row, CAPACITY] = capacity
        self.table[row, SCALES] = (
            *(1 / size**power for power in (1, 2) for size in capacity),
            0.5,
            1 / capacity[CPU],
        )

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
            return Summary(np.zeros(PAIR), 0.0)
        capacity, zone = self.table[rows, CAPACITY], self.zone[rows]
        present, requested = np.hsplit(self.table[rows, PRESENT.start : REQUEST.stop], 2)
        load = np.minimum(np.maximum(present, 0), capacity)
        excess = self.table[rows, SLI_EXCESS] * capacity[:, CPU]
        used, offered, broken = (
            np.array([np.bincount(zone, column) for column in part]).T
            for part in (load.T, capacity.T, [excess])
        )
        whole = offered.sum(0)
        mean = used.sum(0) / whole
        # The rows are wide and each pass over them is slow, so a zone's columns are written together.
        divisor = np.where(offered > 0, offered, 1)  # a zone may have lost its nodes
        zone_load = used / divisor
        apart = np.clip(zone_load - mean, -_ZONE_RANGE, _ZONE_RANGE)
        by_zone = np.hstack((offered, zone_load, np.broadcast_to(mean, apart.shape), apart))
        self.table[rows, ZONE_CAPACITY.start : ZONE.stop] = by_zone.take(zone, 0)
        self.table[rows, ZONE_SLI_EXCESS] = (broken[:, 0] / divisor[:, CPU]).take(zone)
        size = np.log(capacity[:, CPU] * len(rows) / whole[CPU])
        self.table[rows, SIZE] = np.clip(size, -_SIZE_RANGE, _SIZE_RANGE)
        return Summary(
            load=mean,
            arrival_rate=arriving_cores / whole[CPU],
            slis_broken=bool(broken.any()),
            leaving=bool(self.table[rows, LEAVING].any()),
            use_per_request=used[:, CPU].sum() / max(requested[:, CPU].sum(), _NEGLIGIBLE),
        )
