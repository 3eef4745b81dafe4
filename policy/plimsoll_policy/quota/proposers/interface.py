"""What a policy is shown, and what it answers."""

from typing import NamedTuple, Protocol

from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.snapshot import Flags, Floats, Limits
from plimsoll_policy.quota.round.standing import Standing


class View(NamedTuple):
    state: Standing
    limits: Limits
    memory: Memory  # up to date
    quota: Floats  # after this round's decreases


class Proposal(NamedTuple):
    factor: Floats  # [R], within the limits
    ratio: Floats  # [N, R], from 0 to 1: a share of the whole ask, up to the tenant's maximum
    withheld: Flags | bool = False  # where the ratio would be higher if the pool had more room


class Policy(Protocol):
    def propose(self, view: View) -> Proposal: ...
