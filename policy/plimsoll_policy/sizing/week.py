"""A container's last week by the hour, and its coming day, for people to look at."""

from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.history import HOUR
from plimsoll_policy.load.records import GIB, Floats
from plimsoll_policy.load.traits import AHEAD
from plimsoll_policy.sizing.containers import Containers

HOURS = 7 * 24


@dataclass(frozen=True, kw_only=True)
class Week:
    """Cores and bytes. An hour that was not seen is NaN."""

    times: Floats  # when each hour began
    cpu: Floats  # of a mean replica
    cpu_peak: Floats  # in its busiest five minutes
    memory: Floats  # of the highest replica
    replicas: Floats
    total_cpu_peak: Floats  # of all replicas together
    forecast_times: Floats
    forecast: Floats  # (times, 2): the CPU that a mean replica is expected to use, and to stay under


def week_of(table: Containers, row: int, forecast: Forecast, now: float) -> Week:
    rows = np.array([row])
    (cpu, cpu_peak), (total, total_peak), (_, memory) = (
        history.hours(rows, now, HOURS) for history in (table.cpu, table.total_cpu, table.memory)
    )
    return Week(
        times=(np.ceil(now / HOUR) + np.arange(-HOURS, 0)) * HOUR,
        cpu=cpu[0],
        cpu_peak=cpu_peak[0],
        memory=memory[0].astype(float) * GIB,
        replicas=(total / np.where(cpu > 0, cpu, np.nan))[0],
        total_cpu_peak=total_peak[0],
        forecast_times=now + AHEAD,
        forecast=forecast.ranges(table.cpu, rows, now)[0, :, :2],
    )
