"""What a pool remembers between rounds, and its stored form."""

import base64
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from plimsoll_policy.quota.arrays import Floats

FORMAT_VERSION = 3
MAX_CELLS = 1_000_000  # tenants × resources


class MemoryFormatError(ValueError):
    """A stored memory cannot be read. The message says why."""


class TenantHistory(NamedTuple):
    """Each is [N, R]."""

    credit: Floats  # the decayed share of its quota that the tenant deployed
    usual: Floats  # the decayed mean of its deployment
    peak: Floats  # the decayed peak of its deployment
    pressure: Floats  # 1 while it presses on its quota, then fading
    pressed_lately: Floats  # the share of about the last hour in which it pressed
    pressed_often: Floats  # and of about the last day
    gave_back: Floats  # 1 when it asks for less than it has, then fading
    asked: Floats  # in the last round
    fresh_seconds: Floats  # how much longer a raised ask counts as pressing
    quota: Floats  # firm and lent, at the start of the last round
    since_reclaim: Floats  # seconds, up to the idle period
    before_reclaim: Floats  # the quota to give back when it presses, else 0
    # Its highest use in the current third of the idle period, and in each of the three before.
    high_0: Floats
    high_1: Floats
    high_2: Floats
    high_3: Floats
    loan_idle_seconds: Floats
    loan_high: Floats  # its highest use in that time
    untaken_seconds: Floats  # for which a loan has waited for its pods to run, fading


class PoolHistory(NamedTuple):
    """Each is [R]."""

    fullness_sum: Floats  # the decayed mean of a power of deployments over charge
    peak: Floats  # the decayed peak of deployments; not over capacity, which may dip for a while
    overrun: Floats  # the decayed share of time spent above capacity
    unspent: Floats  # how far that share has been below its target, over weeks
    evidence: Floats  # from 0 in a new pool towards 1: the weight of what `fullness_sum` has seen
    factor: Floats  # in the last round
    third_seconds: Floats  # into the current third of the idle period
    recent: Floats  # the mean of deployments over about the last two hours
    surge: Floats  # the decayed peak of their rise above that
    watched_seconds: Floats  # of the three means below
    fast_mean: Floats  # of deployments, over about a day
    slow_mean: Floats  # and over several
    swing: Floats  # their mean distance from the fast one
    falls: Floats  # how far they fall in a day, over several


_NEW_CREDIT = 0.5
_TENANT_FIELDS, _POOL_FIELDS = len(TenantHistory._fields), len(PoolHistory._fields)
# By format version. A later one only adds fields, at the end, which an earlier history starts at 0.
_STORED_FIELDS = {1: (16, 9), 2: (19, 13), FORMAT_VERSION: (_TENANT_FIELDS, _POOL_FIELDS)}


@dataclass(frozen=True, kw_only=True)
class Memory:
    """`Memory()` is that of a new pool."""

    tenants: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    of_tenants: TenantHistory = field(default=TenantHistory(*np.zeros((_TENANT_FIELDS, 0, 0))))
    of_pool: PoolHistory = field(default=PoolHistory(*np.zeros((_POOL_FIELDS, 0))))
    time: float | None = None  # of the last round
    settled_state: int = 0  # a checksum of the state that the last round left
    settled_time: float = 0.0  # when that state was last decided afresh

    def aligned(self, tenants: tuple[str, ...], resources: tuple[str, ...]) -> Self:
        """Forgets those who left, and starts a history for those who came."""
        if (tenants, resources) == (self.tenants, self.resources):
            return self
        _, rows, old_rows = np.intersect1d(tenants, self.tenants, return_indices=True)
        _, columns, old_columns = np.intersect1d(resources, self.resources, return_indices=True)
        of_tenants = np.zeros((_TENANT_FIELDS, len(tenants), len(resources)))
        TenantHistory(*of_tenants).credit[:] = _NEW_CREDIT
        of_tenants[:, rows[:, None], columns] = np.array(self.of_tenants)[:, old_rows[:, None], old_columns]
        of_pool = np.zeros((_POOL_FIELDS, len(resources)))
        of_pool[:, columns] = np.array(self.of_pool)[:, old_columns]
        return type(self)(
            tenants=tenants,
            resources=resources,
            of_tenants=TenantHistory(*of_tenants),
            of_pool=PoolHistory(*of_pool),
            time=self.time,
        )

    def to_json(self) -> dict[str, Any]:
        """Plain values for `json.dumps`: at most about 70 bytes for each tenant and resource."""
        packed = zlib.compress(np.array(self.of_tenants, dtype="<f4").tobytes())
        return {
            "version": FORMAT_VERSION,
            "tenants": list(self.tenants),
            "resources": list(self.resources),
            "ofTenants": base64.b64encode(packed).decode(),
            "ofPool": np.array(self.of_pool).tolist(),
            "time": self.time,
            "settledState": self.settled_state,
            "settledTime": self.settled_time,
        }

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        version = stored.get("version") if isinstance(stored, dict) else None
        if version not in tuple(_STORED_FIELDS):
            raise MemoryFormatError(
                f"the pool's memory has format version {version}, and this release reads 1 to 3"
            )
        try:
            return cls._unpacked(stored)
        except (KeyError, TypeError, ValueError, OverflowError, zlib.error) as error:
            raise MemoryFormatError(f"the pool's memory is corrupt: {error}") from error

    @classmethod
    def _unpacked(cls, stored: dict[str, Any]) -> Self:
        tenants, resources = tuple(map(str, stored["tenants"])), tuple(map(str, stored["resources"]))
        cells = len(tenants) * len(resources)
        if cells > MAX_CELLS:
            raise ValueError(f"it is over the limit of {MAX_CELLS:,} tenants × resources")
        packed = base64.b64decode(stored["ofTenants"])
        tenant_fields, pool_fields = _STORED_FIELDS[stored["version"]]
        raw = zlib.decompressobj().decompress(packed, 4 * tenant_fields * cells + 1)
        of_tenants = np.frombuffer(raw, "<f4").reshape(tenant_fields, len(tenants), len(resources))
        of_tenants = np.pad(of_tenants, [(0, _TENANT_FIELDS - tenant_fields), (0, 0), (0, 0)])
        of_pool = np.array(stored["ofPool"], dtype=float).reshape(pool_fields, len(resources))
        of_pool = np.pad(of_pool, [(0, _POOL_FIELDS - pool_fields), (0, 0)])
        time = None if stored["time"] is None else float(stored["time"])
        settled_time = float(stored["settledTime"])
        if not all(np.isfinite(part).all() for part in (of_tenants, of_pool, time or 0.0, settled_time)):
            raise ValueError("it holds a number that is not finite")
        return cls(
            tenants=tenants,
            resources=resources,
            of_tenants=TenantHistory(*of_tenants.astype(float)),
            of_pool=PoolHistory(*of_pool),
            time=time,
            settled_state=int(stored["settledState"]),
            settled_time=settled_time,
        )
