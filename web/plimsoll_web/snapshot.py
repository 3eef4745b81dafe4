"""One reading of the cluster, with the caller's rights. Only the profiles must be readable."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ForbiddenError, KubeError, UnreachableError
from plimsoll_kube.savings.accounts import Nodes, read_entries, read_nodes
from plimsoll_kube.savings.edits import Edit, edits_of
from plimsoll_kube.savings.manifests import Manifests, read_manifests
from plimsoll_kube.status.survey import Status, survey
from plimsoll_policy.savings.account import Account, total
from plimsoll_policy.savings.prices import Prices, worth
from plimsoll_policy.savings.summary import Cause, Entry, by_cause, by_workload
from plimsoll_web.nodes import NodeReport, read_node_report
from plimsoll_web.quotas import Quotas, read_quotas

Progress = Callable[[str], object]  # hears what is being read
_Part = TypeVar("_Part")


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What the caller asked to see."""

    namespace: str | None = None
    own_namespace: str = "default"  # shown if the whole cluster may not be
    prices: Prices | None = None


@dataclass(frozen=True, kw_only=True)
class Savings:
    """Of a team or of the cluster. In each list, the largest comes first."""

    entries: list[Entry]
    account: Account
    causes: list[Cause]
    edits: list[Edit]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    read_at: float
    prices: Prices | None
    namespace: str | None  # the only one that was read
    limited: bool  # to that namespace by the caller's rights, and not by choice
    cluster: Savings
    teams: dict[str, Savings]  # by namespace, the most wasteful first
    manifests: Manifests | None = None
    status: Status | None = None
    paid_for: Nodes | None = None
    nodes: NodeReport | None = None
    quotas: Quotas = field(default_factory=Quotas)
    unread: dict[str, str] = field(default_factory=dict)  # why each missing part is missing


async def read_snapshot(client: Client, scope: Scope, progress: Progress) -> Snapshot:
    read_at, namespace, unread = time.time(), scope.namespace, {}

    def counted(count: int) -> None:
        progress(f"Reading workloads: {count:,} so far")

    async def optional(part: str, reading: Awaitable[_Part]) -> _Part | None:
        progress(f"Reading {part}")
        try:
            return await reading
        except UnreachableError:
            raise
        except KubeError as error:
            unread[part] = str(error)
            return None

    progress("Reading workloads")
    try:
        entries = await read_entries(client, namespace, progress=counted)
    except ForbiddenError:
        if namespace:
            raise
        namespace = scope.own_namespace
        entries = await read_entries(client, namespace, progress=counted)
    manifests = await optional("manifests", read_manifests(client, namespace, (e.outlook for e in entries)))
    status = await optional("status", survey(client, namespace))
    quotas = await optional("quotas", read_quotas(client, namespace)) or Quotas()
    paid_for = None if namespace else await optional("nodes", read_nodes(client))
    nodes = None if namespace else await optional("nodes", read_node_report(client))
    progress("Adding up")
    others = [*quotas.teams, *filter(None, [namespace])]
    cluster, teams = await asyncio.to_thread(add_up, entries, manifests, scope.prices, others)
    return Snapshot(
        read_at=read_at,
        prices=scope.prices,
        namespace=namespace,
        limited=namespace != scope.namespace,
        cluster=cluster,
        teams=teams,
        manifests=manifests,
        status=status,
        paid_for=paid_for,
        nodes=nodes,
        quotas=quotas,
        unread=unread,
    )


def team_with_most(cause: Cause, teams: dict[str, Savings], prices: Prices | None) -> str:
    sizes = {
        name: worth(each.size, prices)
        for name, team in teams.items()
        for each in team.causes
        if (each.reason, each.ready) == (cause.reason, cause.ready)
    }
    return max(sizes, key=sizes.__getitem__)


def add_up(
    entries: list[Entry], manifests: Manifests | None, prices: Prices | None, other_namespaces: list[str]
) -> tuple[Savings, dict[str, Savings]]:
    """The cluster's savings and each team's. `other_namespaces` are teams even if they have no workload."""

    def savings(own: list[Entry], edits: list[Edit]) -> Savings:
        account = total(each.account for each in own)
        return Savings(entries=own, account=account, causes=by_cause(own, prices), edits=edits)

    entries = by_workload(entries, prices)
    edits = [edit for entry in entries for edit in edits_of(entry, manifests)] if manifests else []
    edits.sort(key=lambda edit: -worth(edit.saving, prices))
    entries_in: defaultdict[str, list[Entry]] = defaultdict(list, {name: [] for name in other_namespaces})
    edits_in: defaultdict[str, list[Edit]] = defaultdict(list)
    for entry in entries:
        entries_in[entry.outlook.namespace].append(entry)
    for edit in edits:
        edits_in[edit.outlook.namespace].append(edit)
    teams = {name: savings(own, edits_in[name]) for name, own in entries_in.items()}
    order = sorted(teams, key=lambda name: (-worth(teams[name].account.waste, prices), name))
    return savings(entries, edits), {name: teams[name] for name in order}
