"""What a policy is shown, and what it answers."""

from typing import NamedTuple, Protocol

from plimsoll_policy.quota.amounts import Flags, Floats
from plimsoll_policy.quota.round.memory import Memory
from plimsoll_policy.quota.round.snapshot import Limits
from plimsoll_policy.quota.round.standing import Standing


class View(NamedTuple):
    state: Standing
    limits: Limits
    memory: Memory  # up to date
    quota: Floats  # firm, after this round's decreases
    lent: Floats  # likewise


class Loans(NamedTuple):
    total: Floats  # [N, R]: the firm and lent quota that each tenant should have
    firm_factor: Floats  # [R]: firm quota that is not owed stays within this share of capacity


class Proposal(NamedTuple):
    factor: Floats  # [R], within the limits
    ratio: Floats  # [N, R], from 0 to 1: firm quota as a share of the whole ask, up to the tenant's maximum
    withheld: Flags | bool = False  # where it would propose more if the pool had more room
    loans: Loans | None = None
    guarded: Flags | bool = False  # [R]: the guard lowered the factor


class Policy(Protocol):
    def propose(self, view: View) -> Proposal: ...
