"""What a policy is shown, and what it answers."""

from typing import NamedTuple, Protocol

from plimsoll_policy.quota.arrays import Flags, Floats
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.state import State


class View(NamedTuple):
    state: State
    memory: Memory  # up to date
    firm: Floats  # [N, R], after this round's decreases
    lent: Floats  # [N, R], likewise


class Proposal(NamedTuple):
    factor: Floats  # [R]: the relax factor, within the limits
    ratio: Floats  # [N, R], from 0 to 1: firm quota as a share of the most that the team may have
    withheld: Flags | bool = False  # [N, R]: where it would propose more if the pool had more room
    guarded: Flags | bool = False  # [R]: the guard lowered the factor
    # Only where the pool lends:
    total: Floats | None = None  # [N, R]: firm and lent quota together
    room_to_lend: Floats | None = None  # [R]: for refused pods and idle loans together


class Policy(Protocol):
    def propose(self, view: View) -> Proposal: ...
