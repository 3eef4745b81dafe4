"""Turns a snapshot into pages. Text from the cluster is escaped, and only our own scripts may run."""

import math
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from plimsoll_kube.api.client import Client
from plimsoll_operator.quota.api import keys
from plimsoll_policy.load import HOT
from plimsoll_policy.savings.prices import NODES_MUST_GO, worth
from plimsoll_policy.savings.summary import by_cause
from plimsoll_policy.sizing import Reason
from plimsoll_web import addresses, formats
from plimsoll_web.snapshot import Snapshot, team_with_most
from plimsoll_web.workloads import read_details, suggestions_for

CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'"
)
WORKLOADS_ON_A_PAGE = 1000
_REPORT = "plimsoll_simulation.report"
STATIC_FILES = {
    "static/style.css": files(_REPORT) / "templates" / "style.css",
    "static/plotly.min.js": files("plotly") / "package_data" / "plotly.min.js",
    **{f"static/{each.name}": each for each in (files(__package__) / "static").iterdir()},
}


class Site:
    """Every page of one snapshot, by address."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._workloads = {addresses.workload(each.outlook): each for each in snapshot.cluster.entries}
        # Thousands of rows take too long to render while a reader waits.
        loads = snapshot.nodes.loads if snapshot.nodes else []
        node_table = Markup(_environment().get_template("node_table.html").render(loads=loads))
        self._pages: dict[str, Callable[..., str]] = {
            addresses.CLUSTER: partial(render, "cluster.html"),
            addresses.NODES: partial(render, "nodes.html", node_table=node_table),
            addresses.POOLS: partial(render, "pools.html"),
        }
        for name, pool in snapshot.quotas.pools.items():
            self._pages[addresses.pool(name)] = partial(render, "pool.html", pool=pool)
        for name, team in snapshot.teams.items():
            last = math.ceil(len(team.entries) / WORKLOADS_ON_A_PAGE) or 1
            for part in range(1, last + 1):
                entries = team.entries[(part - 1) * WORKLOADS_ON_A_PAGE : part * WORKLOADS_ON_A_PAGE]
                self._pages[addresses.team(name, part)] = partial(
                    render, "team.html", name=name, team=team, entries=entries, part=part, last_part=last
                )

    def addresses(self) -> list[str]:
        return [*self._pages, *self._workloads]

    async def page(self, address: str, client: Client, *, notice: str = "", live: bool = True) -> str | None:
        """None if there is no such page. A copy that is not `live` says so."""
        common = {"address": address, "snapshot": self.snapshot, "notice": notice, "live": live}
        if entry := self._workloads.get(address):
            details = await read_details(client, entry)
            suggestions = suggestions_for(details.entry, self.snapshot)
            return render("workload.html", details=details, suggestions=suggestions, **common)
        return self._pages[address](**common) if address in self._pages else None


def render(template: str, **values: object) -> str:
    """`values` has the page's `address`, and its `snapshot` or None."""
    root = "../" * str(values["address"]).count("/")
    snapshot = values.get("snapshot")
    prices = snapshot.prices if isinstance(snapshot, Snapshot) else None
    defaults = {"snapshot": None, "notice": "", "live": True, "root": root, "prices": prices}
    return _environment().get_template(template).render(defaults | values).lstrip()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader(_REPORT)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for name in (
        "cores",
        "memory",
        "money",
        "moment",
        "number",
        "quota",
        "quota_title",
        "request",
        "sentence",
        "size",
    ):
        environment.filters[name] = getattr(formats, name)
    environment.globals |= {
        "addresses": addresses,
        "by_cause": by_cause,
        "content_policy": CONTENT_POLICY,
        "count": formats.count,
        "hot_line": HOT.tolist(),
        "nodes_must_go": NODES_MUST_GO,
        "percent": formats.percent,
        "quota_amounts": lambda texts: {key: float(size) for key, size in keys.amounts_of(texts).items()},
        "reason_messages": {reason.value: reason.message for reason in Reason},
        "team_with_most": team_with_most,
        "version": version("kube-plimsoll"),
        "waiting_phases": ("Unanswered", "Waiting", "PartiallyGranted"),
        "worth": worth,
    }
    for name in PackageLoader(__package__).list_templates():  # or each page's first reader would wait for it
        environment.get_template(name)
    return environment
