"""A container's last week by the hour, and its coming day, for people to look at."""

from dataclasses import dataclass

import numpy as np

from plimsoll_policy.load.forecast_model import Forecast
from plimsoll_policy.load.history import HOUR
from plimsoll_policy.load.records import GIB, Floats, Indices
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


def weeks_of(table: Containers, rows: Indices, forecast: Forecast | None, now: float) -> list[Week]:
    """Without a `forecast`, they have no coming day."""
    (cpu, cpu_peak), (total, total_peak), (_, memory) = (
        history.hours(rows, now, HOURS) for history in (table.cpu, table.total_cpu, table.memory)
    )
    replicas = total / np.where(cpu > 0, cpu, np.nan)
    ranges = forecast.ranges(table.cpu, rows, now) if forecast else np.zeros((len(rows), 0, 2))
    return [
        Week(
            times=(np.ceil(now / HOUR) + np.arange(-HOURS, 0)) * HOUR,
            cpu=cpu[at],
            cpu_peak=cpu_peak[at],
            memory=memory[at].astype(float) * GIB,
            replicas=replicas[at],
            total_cpu_peak=total_peak[at],
            forecast_times=now + AHEAD[: ranges.shape[1]],
            forecast=ranges[at, :, :2],
        )
        for at in range(len(rows))
    ]
