"""The order and the speed of steps. Raises come before cuts, and namespaces take turns."""

import math
from collections import Counter
from collections.abc import Sequence

from plimsoll_policy.sizing.plan import Plan, PodPlan
from plimsoll_policy.sizing.reasons import Wait
from plimsoll_policy.sizing.steps import Cluster, Release, Resize, Round, Step, Waiting
from plimsoll_policy.sizing.timing import Urgency

BURST = 50  # steps
PODS_FOR_A_STEP_A_SECOND = 6000  # so 1% of the pods in a minute, and never under one a second
RAISES_FOR_A_CUT = 5  # giving room back goes this much faster than taking it
CUT_AT_ONCE, WORKLOAD_REST_SECONDS = 0.25, 3.0  # the share of a workload, and the pause after it


class Pace:
    def __init__(self) -> None:
        self._allowance, self._topped_up_at = float(BURST), -math.inf
        self._cut_at: dict[str, float] = {}  # by workload
        self._served_at: dict[str, float] = {}  # by namespace

    def steps(
        self, plans: Sequence[Plan], cluster: Cluster, now: float, *, seconds: float = 1.0
    ) -> list[Step]:
        """A pod that is due gets no step if its turn has not come: pass its plan again.

        `seconds` is how long the caller has to take the steps, before it asks for more.
        """
        rate = max(1.0, cluster.pod_count / PODS_FOR_A_STEP_A_SECOND)
        self._allowance = min(
            self._allowance + rate * max(now - self._topped_up_at, 0), max(BURST, rate * seconds)
        )
        self._topped_up_at = now
        self._cut_at = {key: at for key, at in self._cut_at.items() if 0 <= now - at < WORKLOAD_REST_SECONDS}
        self._served_at = {key: at for key, at in self._served_at.items() if now - at < 3600}
        resting, rounds = set(self._cut_at), max(int(seconds / WORKLOAD_REST_SECONDS), 1)
        work, cuts, steps = Round(cluster), Counter[str](), list[Step]()
        for each, planned in self._in_turn(plans):
            key, cutting = each.workload.key, planned.urgency in (Urgency.CUT, None)
            cost = 1.0 if cutting else 1 / RAISES_FOR_A_CUT
            if cutting and (key in resting or cuts[key] >= rounds * math.ceil(CUT_AT_ONCE * len(each.pods))):
                continue
            if self._allowance < cost:
                steps += [] if cutting else [Waiting(key, planned.pod, Wait.TURN)]
                continue
            taken = list(work.steps_for(each, planned))
            if any(isinstance(step, Resize | Release) for step in taken):  # evictions have their own brakes
                self._allowance -= cost
                self._served_at[each.workload.namespace] = now
                if cutting:
                    cuts[key], self._cut_at[key] = cuts[key] + 1, now
            steps += taken
        return steps

    def _in_turn(self, plans: Sequence[Plan]) -> list[tuple[Plan, PodPlan]]:
        """Each namespace's most urgent raise, then each one's next, and so on. Then the cuts, likewise."""
        due = [
            (each, planned)
            for each in plans
            for planned in each.pods
            if planned.urgency is not None or planned.release
        ]
        due.sort(key=lambda item: Urgency.CUT if item[1].urgency is None else item[1].urgency)
        seen, ranks = Counter[tuple[bool, str]](), []
        for each, planned in due:
            cutting, namespace = planned.urgency in (Urgency.CUT, None), each.workload.namespace
            seen[cutting, namespace] += 1
            ranks.append((cutting, seen[cutting, namespace], self._served_at.get(namespace, -math.inf)))
        return [due[index] for index in sorted(range(len(due)), key=ranks.__getitem__)]
