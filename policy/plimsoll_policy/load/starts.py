"""Start-up load: the CPU that a service's pod uses until it is ready, above what it uses afterwards."""

import numpy as np

from plimsoll_policy.load.profiles import Profiles
from plimsoll_policy.load.records import Floats, Indices, Pod

LONGEST_START = 600.0  # seconds: a pod that is not ready by then is taken as it is
SHORTEST_START = 30.0  # without a readiness probe a pod is ready at once, and still has to start
FIRST_SAMPLE_WITHIN = 90.0  # or the pod was found already running, and says nothing of its start
GUESS_REQUESTS, GUESS_CORES = 8, (2.0, 4.0)  # an unseen start takes 8 times the request, within these
FALL = 0.3  # what is learned rises at once, and falls this far towards each lighter start


def startup_cores(profiles: Profiles, row: int, pod: Pod, steady: float) -> float:
    """Above `steady`. A job has none: all that it uses is in its profile."""
    if pod.finite:
        return 0.0
    least, most = GUESS_CORES
    guess = min(max(GUESS_REQUESTS * pod.cpu_request, least), most)
    peak = steady + float(profiles.startup[row]) if profiles.starts[row] else guess
    return max(min(peak, pod.cpu_limit or peak) - steady, 0.0)


def learn_startup(profiles: Profiles, rows: Indices, cores: Floats) -> None:
    """From pods that have started, each with its profile's row and its peak above its first steady sample."""
    seen, which = np.unique(rows, return_inverse=True)
    most = np.zeros(len(seen))
    np.maximum.at(most, which, cores)
    profiles.startup[seen] = np.maximum(most, (1 - FALL) * profiles.startup[seen] + FALL * most)
    profiles.starts[seen] += 1
