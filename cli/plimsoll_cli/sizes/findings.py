"""All that `plimsoll sizes` has read, from a cluster or a trace."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from plimsoll_cli.namespaces import check_namespace
from plimsoll_kube.api.client import connect
from plimsoll_kube.savings.accounts import Nodes, read_entries, read_nodes
from plimsoll_kube.savings.edits import Edit, edits_of
from plimsoll_kube.savings.manifests import Manifests, read_manifests
from plimsoll_policy.savings.account import Account, total
from plimsoll_policy.savings.prices import Prices, worth
from plimsoll_policy.savings.summary import Entry


@dataclass(frozen=True, kw_only=True)
class Findings:
    entries: list[Entry]
    prices: Prices | None = None
    nodes: Nodes | None = None
    manifests: Manifests | None = None  # a trace has none

    @cached_property
    def total(self) -> Account:
        return total(each.account for each in self.entries)

    @cached_property
    def edits(self) -> list[Edit]:
        """The largest saving comes first."""
        if not (manifests := self.manifests):
            return []
        found = [edit for entry in self.entries for edit in edits_of(entry, manifests)]
        return sorted(found, key=lambda each: (-worth(each.saving, self.prices), each.outlook.key))


async def read_findings(
    kubeconfig: Path | None, namespace: str | None, prices: Prices | None, progress: Callable[[str], object]
) -> Findings:
    async with connect(kubeconfig, manager="plimsoll-cli") as client:
        entries = await read_entries(client, namespace, progress=lambda n: progress(f"Read {n:,} workloads"))
        if not entries:
            await check_namespace(client, namespace)
        progress("Reading autoscalers and templates")
        manifests = await read_manifests(client, namespace, (each.outlook for each in entries))
        return Findings(entries=entries, prices=prices, nodes=await read_nodes(client), manifests=manifests)
