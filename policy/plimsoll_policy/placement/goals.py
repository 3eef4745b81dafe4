"""What the scorers see for each goal: `spread` for the coolest node, `pack` for the fullest safe one."""

from typing import Literal

from plimsoll_policy.placement import features, packing
from plimsoll_policy.placement.features import both

Goal = Literal["spread", "pack"]

DESCRIBE = {"spread": features.describe, "pack": packing.describe}
NAMES = {"spread": features.NAMES, "pack": packing.NAMES}
_SPREADING = ("stacked", "siblings", "single_zone", "zone_siblings")

# The actor's inputs. To pack, it sees load only as a distance from the hot line, which is a setting.
INPUTS = {
    "spread": features.NAMES,
    "pack": (
        *packing.OWN,
        *both("spread_life", "pod", "pod_request", "pod_spread", "requested"),
        *("harm_soon", "harm_life", "harm_later", "size", "life", "finite", "one", *_SPREADING, "replaces"),
    ),
}
# φ: those that the inferred reward may depend on. The expert's own score is not among them.
REWARDED = {
    "spread": (*both("now", "life", "spread_life", "headroom", "zone", "pod"), "harm_soon", *_SPREADING),
    "pack": (*packing.OWN, *_SPREADING),
}
