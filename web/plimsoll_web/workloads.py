"""What a workload's page shows beyond the snapshot: its week, its changes, and the text to copy."""

import time
from dataclasses import dataclass, field

import msgspec
import yaml

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.savings.accounts import outlook_of
from plimsoll_kube.savings.edits import Edit, edits_of
from plimsoll_kube.savings.kustomize import component_text
from plimsoll_kube.savings.patches import patches_of
from plimsoll_kube.sizing.learned import StoredProfile, week_of
from plimsoll_kube.sizing.pods import quantities
from plimsoll_kube.sizing.profiles import API_VERSION, ProfileStatus, profile_name, profile_path
from plimsoll_policy.savings.outlook import Outlook
from plimsoll_policy.savings.summary import Entry, entry_of
from plimsoll_policy.sizing import Reason, Size
from plimsoll_web.charts import Chart, charts_of
from plimsoll_web.snapshot import Snapshot

_INCLUDABLE = (Reason.GUARANTEED, Reason.MEMORY_AT_LIMIT, Reason.DAEMON_SET, Reason.CUSTOM_OWNER)


@dataclass(frozen=True, kw_only=True)
class Details:
    entry: Entry
    status: ProfileStatus | None = None
    charts: dict[str, list[Chart]] = field(default_factory=dict)  # by container
    unread: str = ""  # why there is no status, or no chart


@dataclass(frozen=True, kw_only=True)
class Suggestions:
    edits: list[Edit]
    patch: str  # a kustomize Component, or ""
    notes: list[str]  # on what the patch leaves out
    floor: str  # a SizingPolicy
    inclusion: str  # another, if one would let Plimsoll size it
    selects_all: bool  # the policies have no selector, because its pods' labels are not known


async def read_details(client: Client, entry: Entry) -> Details:
    """Reads the profile again, since the snapshot leaves out its history."""
    try:
        body = await client.get(profile_path(entry.outlook.key))
    except NotFoundError:
        return Details(entry=entry, unread="Its profile has been deleted since the cluster was read.")
    except KubeError as error:
        return Details(entry=entry, unread=f"Its history could not be read: {error}")
    profile, now, unread = msgspec.convert(body, StoredProfile), time.time(), ""
    try:
        weeks = week_of(profile, now) if profile.status.learned else {}
    except ValueError as error:
        weeks, unread = {}, f"Its stored history could not be read: {error}"
    outlook = outlook_of(profile)
    charts = {
        each.name: charts_of(each, weeks[each.name], profile.status.sizing.changes, now)
        for each in outlook.containers
        if each.name in weeks
    }
    return Details(entry=entry_of(outlook), status=profile.status, charts=charts, unread=unread)


def suggestions_for(entry: Entry, snapshot: Snapshot) -> Suggestions:
    outlook, manifests = entry.outlook, snapshot.manifests
    template = manifests.template(outlook) if manifests else None
    selector = {"selector": template.selector} if template and template.selector else {}
    floors = [
        {"name": each.name, "min": quantities(Size(*map(max, each.current, each.planned)))}
        for each in outlook.containers
    ]
    kinds = [reason.value for reason in outlook.reasons if reason in _INCLUDABLE]
    edits, patch, notes = [], "", [f"No patch is known to be safe: {snapshot.unread.get('manifests')}"]
    if manifests:
        sharing = [
            each
            for each in snapshot.teams[outlook.namespace].entries
            if each.outlook.controller == outlook.controller and each.outlook.key != outlook.key
        ]
        found, edits = patches_of([entry, *sharing], manifests), edits_of(entry, manifests)
        patch, notes = component_text(found) if found.patches else "", found.notes
    return Suggestions(
        edits=edits,
        patch=patch,
        notes=notes,
        floor=_policy(outlook, "floor", selector | {"containers": floors}),
        inclusion=_policy(outlook, "include", selector | {"include": kinds}) if kinds else "",
        selects_all=not selector,
    )


def _policy(outlook: Outlook, purpose: str, spec: object) -> str:
    name = f"{profile_name(outlook.kind, outlook.name)[:200].rstrip('.-')}-{purpose}"
    metadata = {"name": name, "namespace": outlook.namespace}
    policy = {"apiVersion": API_VERSION, "kind": "SizingPolicy", "metadata": metadata, "spec": spec}
    return yaml.safe_dump(policy, sort_keys=False)
