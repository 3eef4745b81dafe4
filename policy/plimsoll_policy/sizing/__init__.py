"""An Advisor learns what workloads need, `plan` gives each pod its size, and a Pace takes the steps."""

from plimsoll_policy.sizing.advisor import Advisor
from plimsoll_policy.sizing.needs import Need, Needs, Suffering
from plimsoll_policy.sizing.pace import Pace
from plimsoll_policy.sizing.plan import Plan, PodPlan, admit, lasting_sizes, plan
from plimsoll_policy.sizing.reasons import Reason, Wait
from plimsoll_policy.sizing.shapes import Container, InitContainer, Shape, Size
from plimsoll_policy.sizing.steps import Evict, Release, Resize, Step, Waiting
from plimsoll_policy.sizing.timing import Urgency
from plimsoll_policy.sizing.week import Week
from plimsoll_policy.sizing.workload import (
    Constraints,
    ContainerTerms,
    Hpa,
    Pod,
    Range,
    Target,
    Terms,
    Workload,
)

__all__ = [
    "Advisor",
    "Constraints",
    "Container",
    "ContainerTerms",
    "Evict",
    "Hpa",
    "InitContainer",
    "Need",
    "Needs",
    "Pace",
    "Plan",
    "Pod",
    "PodPlan",
    "Range",
    "Reason",
    "Release",
    "Resize",
    "Shape",
    "Size",
    "Step",
    "Suffering",
    "Target",
    "Terms",
    "Urgency",
    "Wait",
    "Waiting",
    "Week",
    "Workload",
    "admit",
    "lasting_sizes",
    "plan",
]
