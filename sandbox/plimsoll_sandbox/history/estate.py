"""The teams' workloads, and what each uses at any time. All of it is made up, and its days are in UTC."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from plimsoll_policy.sizing.shapes import UNSET, Size
from plimsoll_traces.base import GIB

Rhythm = Callable[[float, bool], float]  # from the hour and whether it is a weekend, to a share of the peak
JOB_HOUR, JOB_SECONDS = 2, 2400


def _hump(hour: float, *, at: float, hours: float) -> float:
    return math.exp(-((((hour - at + 12) % 24 - 12) / hours) ** 2))


def shoppers(hour: float, weekend: bool) -> float:
    day = 0.55 * _hump(hour, at=12, hours=4) + 0.75 * _hump(hour, at=19.5, hours=2.5)
    return 0.2 + day * (1 if weekend else 0.75)


def office_hours(hour: float, weekend: bool) -> float:
    return 0.1 + (not weekend) * (0.9 * _hump(hour, at=10, hours=1.8) + 0.7 * _hump(hour, at=14.5, hours=2.2))


def steady(hour: float, _weekend: bool) -> float:
    return 0.9 + 0.1 * _hump(hour, at=13, hours=5)


@dataclass(frozen=True, kw_only=True)
class App:
    """One container of a workload."""

    name: str = "app"
    written: Size
    limit: Size = UNSET
    peak: Size  # of each replica, at the workload's usual number of them


@dataclass(frozen=True, kw_only=True)
class Service:
    team: str
    name: str
    kind: Literal["Deployment", "StatefulSet", "CronJob"] = "Deployment"
    replicas: int = 1
    containers: tuple[App, ...]
    rhythm: Rhythm = steady
    hpa_percent: int = 0  # `replicas` is then its minimum, and it may have three times as many

    @property
    def key(self) -> str:
        return f"{self.team}/{self.kind}/{self.name}"

    def runs_at(self, time: float) -> bool:
        return self.kind != "CronJob" or (time - JOB_HOUR * 3600) % 86400 < JOB_SECONDS

    def usage(self, container: App, time: float) -> Size:
        """Of one replica. It depends on the time alone, so the present goes on from the past."""
        moment = datetime.fromtimestamp(time, UTC)
        busy = self.rhythm(moment.hour + moment.minute / 60, moment.weekday() >= 5)
        noise = 1 + 0.12 * self._wobble(time, 300) + 0.08 * self._wobble(time, 86400)
        memory = 0.85 + 0.13 * min(busy, 1) + 0.02 * self._wobble(time, 3600)
        return Size(container.peak.cpu * busy * noise, container.peak.memory * memory)

    def _wobble(self, time: float, seconds: int) -> float:
        """From -1 to 1, and new after that many seconds."""
        return zlib.crc32(f"{self.name} {int(time // seconds) ** 2}".encode()) / 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Team:
    name: str
    department: str  # its group in the pool
    asks: int  # cores of quota
    sized: bool = True


def _size(cores: float, gib: float) -> Size:
    return Size(cores, gib * GIB)


POOL_CORES = 120
GUARANTEED_CORES = {"product": 60, "data": 30}
# The last team finds the pool nearly spoken for, and runs on a loan.
TEAMS = (
    Team(name="shop", department="product", asks=36),
    Team(name="search", department="product", asks=30),
    Team(name="finance", department="data", asks=12),
    Team(name="analytics", department="data", asks=36, sized=False),
    Team(name="research", department="data", asks=20, sized=False),
)
_PROXY = App(name="proxy", written=_size(0.25, 0.25), peak=_size(0.05, 0.06))
SERVICES = (
    Service(
        team="shop",
        name="storefront",
        replicas=4,
        containers=(App(written=_size(2, 2), peak=_size(0.6, 0.7)),),
        rhythm=shoppers,
        hpa_percent=70,
    ),
    Service(  # a JVM, whose heap is fixed from its limit
        team="shop",
        name="checkout",
        replicas=4,
        containers=(App(name="jvm", written=_size(2, 4), limit=_size(0, 4), peak=_size(0.5, 3.3)),),
        rhythm=shoppers,
    ),
    Service(
        team="shop",
        name="cart",
        replicas=4,
        containers=(App(written=_size(1, 2), peak=_size(0.3, 0.5)), _PROXY),
        rhythm=shoppers,
    ),
    Service(
        team="search",
        name="query",
        replicas=6,
        containers=(App(written=_size(3, 6), peak=_size(1.3, 2.5)),),
        rhythm=shoppers,
    ),
    Service(
        team="search",
        name="index",
        kind="StatefulSet",
        replicas=3,
        containers=(App(written=_size(2, 12), peak=_size(0.6, 7)),),
    ),
    Service(
        team="finance",
        name="ledger",
        replicas=3,
        containers=(App(written=_size(2, 3), peak=_size(1, 1.2)),),
        rhythm=office_hours,
    ),
    Service(
        team="finance",
        name="invoices",
        replicas=2,
        containers=(App(written=_size(1, 1), peak=_size(0.25, 0.4)),),
        rhythm=office_hours,
        hpa_percent=60,
    ),
    Service(
        team="finance",
        name="nightly-report",
        kind="CronJob",
        containers=(App(written=_size(3, 8), peak=_size(1.1, 2.5)),),
    ),
    Service(
        team="analytics",
        name="dashboards",
        replicas=5,
        containers=(App(written=_size(4, 8), peak=_size(0.6, 2)),),
        rhythm=office_hours,
    ),
    Service(
        team="analytics",
        name="warehouse",
        kind="StatefulSet",
        replicas=2,
        containers=(App(written=_size(3.5, 16), limit=_size(3.5, 16), peak=_size(0.9, 9)),),
    ),
    Service(
        team="research",
        name="trainer",
        replicas=10,
        containers=(App(written=_size(1, 2), peak=_size(0.8, 1.6)),),
    ),
)
