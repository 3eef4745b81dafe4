"""The accounts of many workloads, by workload, by namespace and by cause. The largest always comes first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from plimsoll_policy.savings.account import Account, account_of, summed, total
from plimsoll_policy.savings.causes import TURN_ON, UNDER_WAY, step_for
from plimsoll_policy.savings.outlook import Outlook
from plimsoll_policy.savings.prices import Prices, worth
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import Size


class Entry(NamedTuple):
    outlook: Outlook
    account: Account


class Cause(NamedTuple):
    """Something to do next, and what it would free."""

    reason: Reason | None  # None for what Plimsoll will lower by itself
    ready: bool  # it counts as ready to be saved, and not as held back
    size: Size
    workloads: int
    step: str


def entry_of(outlook: Outlook) -> Entry:
    return Entry(outlook, account_of(outlook))


def by_workload(entries: Iterable[Entry], prices: Prices | None = None) -> list[Entry]:
    return sorted(entries, key=lambda each: (-worth(each.account.waste, prices), each.outlook.key))


def by_namespace(entries: Iterable[Entry], prices: Prices | None = None) -> dict[str, Account]:
    accounts = defaultdict(list)
    for each in entries:
        accounts[each.outlook.namespace].append(each.account)
    totals = {namespace: total(found) for namespace, found in accounts.items()}
    return dict(sorted(totals.items(), key=lambda item: (-worth(item[1].waste, prices), item[0])))


def by_cause(entries: Sequence[Entry], prices: Prices | None = None) -> list[Cause]:
    sizes: dict[tuple[Reason | None, bool], list[Size]] = defaultdict(list)
    for outlook, account in entries:
        if any(account.ready):
            switch = next((reason for reason in outlook.reasons if reason in TURN_ON), None)
            sizes[switch, True].append(account.ready)
        for reason, size in account.held.items():
            sizes[reason, False].append(size)
    causes = [
        Cause(reason, ready, summed(found), len(found), step_for(reason) if reason else UNDER_WAY)
        for (reason, ready), found in sizes.items()
    ]
    return sorted(causes, key=lambda each: (-worth(each.size, prices), each.reason or ""))
