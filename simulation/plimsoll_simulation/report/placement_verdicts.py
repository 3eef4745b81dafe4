"""The answers on cost and on hot nodes. Each compares two replays that had the same freedom."""

from collections.abc import Mapping

from plimsoll_simulation.report import features
from plimsoll_simulation.report.features import (
    RARE,
    SMALLER,
    STOCK,
    Measures,
    harms_more,
    is_cooler,
    waits_more,
)
from plimsoll_simulation.report.verdicts import Verdict, figure, rounded

_MOSTLY_WAITING = 25.0  # percent of pod-time
_CORES_OFF = 0.1  # how far a replay's cores may be from the real ones, as a share
_HEAT_OFF = 0.5  # and its hot time: this many points, or a factor of two

CHANGING_SIZE = Verdict(
    helps=False,
    headline="No saving is estimated: this cluster changes size, and no autoscaler is replayed.",
    detail="Run this again with --autoscaler karpenter or --autoscaler cluster-autoscaler.",
)


def on_cost(stock: Measures, ours: Measures, *, fixed_nodes: float | None = None) -> Verdict:
    """`fixed_nodes` is the size of a cluster with no autoscaler, whose measures are of the nodes needed."""
    if min(stock["pending"], ours["pending"]) > _MOSTLY_WAITING:
        return Verdict(helps=False, headline="Nothing can be said about cost: too many pods fit nowhere.")
    cores = f"{figure(ours['cores'])} cores instead of {figure(stock['cores'])}"
    nodes = f"{figure(ours['nodes'])} nodes instead of {figure(stock['nodes'])}"
    smaller, larger = ours["cores"] < SMALLER * stock["cores"], stock["cores"] < SMALLER * ours["cores"]
    if smaller and waits_more(ours, stock):
        headline = f"Plimsoll would need {cores}, but more pods would wait for a node."
    elif smaller and harms_more(ours, stock):
        headline = f"Plimsoll would need {cores}, but services would suffer more."
    elif smaller:
        headline = f"Plimsoll would need {cores}, and {nodes}."
    elif larger:
        headline = f"Plimsoll would save nothing: it would need {cores}."
    else:
        headline = f"Plimsoll would save little or nothing: it would need {cores}."
    remarks = []
    if smaller:
        share = 1 - ours["cores"] / stock["cores"]
        remarks.append(
            f"That is {_fewer('cores', stock, ours)} ({share:.0%}) on {_fewer('nodes', stock, ours)}."
        )
    if "cost" in ours:
        saved = round(stock["cost"]) - round(ours["cost"])
        if smaller and saved > 0:
            headline += f" It saves {saved:,.0f} a month, in the currency of your prices."
        remarks.append(f"At your prices a month costs {ours['cost']:,.0f} instead of {stock['cost']:,.0f}.")
    remarks.append(_harm(stock, ours))
    if fixed_nodes is not None and (spare := fixed_nodes - stock["nodes"]) >= 0.5:
        remarks.append(
            f"The cluster has {figure(fixed_nodes)} nodes, and could lose {figure(spare)} without Plimsoll."
        )
    if fixed_nodes is not None and smaller:
        remarks.append("You would remove the nodes yourself, and pods could then be as hot as before.")
    helps = smaller and not waits_more(ours, stock) and not harms_more(ours, stock)
    return Verdict(helps=helps, headline=headline, detail=" ".join(remarks))


def _harm(stock: Measures, ours: Measures) -> str:
    return (
        f"A service would be short of CPU for {figure(ours['short_minutes'])} minutes a month, against "
        f"{figure(stock['short_minutes'])}. Nodes would evict {figure(ours['memory_evictions'])} pods "
        f"for memory in 1,000 pod-days, against {figure(stock['memory_evictions'])}."
    )


def _fewer(name: str, stock: Measures, ours: Measures) -> str:
    """Fewer cores may sit on more nodes, if those are smaller."""
    gap = rounded(stock[name]) - rounded(ours[name])
    return f"{figure(abs(gap))} {'fewer' if gap > 0 else 'more'} {name}" if gap else f"as many {name}"


def on_heat(measures: Mapping[str, Measures], chosen: str) -> Verdict:
    stock, ours = measures[STOCK], measures[chosen]
    before, after = stock["hot_pods"], ours["hot_pods"]
    change, remarks, helps = f"from {before:.2f}% to {after:.2f}%", [], False
    if is_cooler(stock, ours):
        headline = f"Time on hot nodes would rise, {change}."
        if ours["cores"] < SMALLER * stock["cores"]:
            remarks.append("That is the price of running on fewer cores.")
    elif stock["pending"] > _MOSTLY_WAITING:
        headline = "Nothing can be said about hot nodes: too many pods fit nowhere."
    elif before < RARE:
        headline = f"This cluster has hardly any hot nodes: time on them would go {change}."
    elif not is_cooler(ours, stock):
        headline = f"Plimsoll would not help much with hot nodes: time on them would go {change}."
    elif waits_more(ours, stock):
        headline = f"Time on hot nodes would fall {change}, but more pods would wait for a node."
        remarks.append("A waiting pod makes no heat.")
    else:
        headline, helps = f"Plimsoll would cut time on hot nodes {change}.", True
    if not helps and "irl" in measures and is_cooler(measures["irl"], ours):
        remarks.append(f"With placing alone it would be {measures['irl']['hot_pods']:.2f}%.")
    rivals = [
        (peer["hot_pods"], features.label(name))
        for name, peer in measures.items()
        if not features.is_ours(name) and name not in (STOCK, features.RECORDED)
        if is_cooler(peer, ours) and SMALLER * peer["cores"] <= ours["cores"] and not waits_more(peer, ours)
    ]
    if rivals:
        remarks.append("“{1}” does better here, at {0:.2f}%.".format(*min(rivals)))
    remarks.append("These are shares of the time that pods run.")
    return Verdict(helps=helps, headline=headline, detail=" ".join(remarks))


def on_realism(real: Measures, stock: Measures) -> Verdict:
    """Whether the replay of the stock scheduler looks like what really happened."""
    low, high = sorted((real["hot_pods"], stock["hot_pods"]))
    off = {
        "cores": abs(stock["cores"] - real["cores"]) > _CORES_OFF * real["cores"],
        "hot time": high > max(2 * low, low + _HEAT_OFF),
    }
    detail = (
        f"The cluster really had {figure(real['cores'])} cores and {real['hot_pods']:.2f}% hot time. "
        f"Replayed under the stock scheduler, it has {figure(stock['cores'])} and {stock['hot_pods']:.2f}%."
    )
    if wrong := " and ".join(filter(off.get, off)):
        detail += " Something shapes your cluster that the replay lacks, so take the answers as rough."
        return Verdict(helps=False, headline=f"The replay differs from reality in {wrong}.", detail=detail)
    return Verdict(helps=True, headline="The replay is close to what really happened.", detail=detail)
