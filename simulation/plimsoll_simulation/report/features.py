"""The policies that the page compares, and which of Plimsoll's features are worth turning on."""

from collections.abc import Mapping

Measures = Mapping[str, float]

STOCK, RECORDED = "default", "recorded"
RARE = 0.1  # percent of pod-time
COOLER = 0.9  # hot time over the other policy's
SMALLER = 0.97  # cores over the other policy's
MORE_WAITING = 0.5  # percentage points
_NOTICED = {
    "short_minutes": 30,
    "memory_evictions": 1,
}  # a smaller rise, or one of under a half, may be chance
_WORTH_CORES = 1.0  # percentage points of hot time

_FEATURES = {"irl": "placing", "pack": "packing", "sizing": "sizing", "moves": "moves"}
_LABELS = {
    RECORDED: "As it was",
    STOCK: "Stock scheduler",
    "packed": "Stock scheduler, bin packing",
    "vpa+default": "Stock scheduler with VPA",
    "vpa+packed": "Bin packing with VPA",
    "lpv": "Plimsoll's fallback (LPV)",
    "koordinator": "Koordinator",
    "trimaran": "Trimaran",
    "greedy": "Coolest node",
    "threshold": "Any node under 80%",
}


def steps(*, autoscaled: bool) -> list[str]:
    """Each adds a feature. On a fixed number of nodes, packing only makes heat, and sizing matters least."""
    parts = list(_FEATURES) if autoscaled else ["irl", "moves", "sizing"]
    return ["+".join(parts[: count + 1]) for count in range(len(parts))]


def vpa(*, autoscaled: bool) -> str:
    return "vpa+packed" if autoscaled else "vpa+default"


def is_ours(name: str) -> bool:
    return bool({"irl", "lpv"}.intersection(name.split("+")))


def label(name: str) -> str:
    if _FEATURES.keys() >= set(name.split("+")):
        return f"Plimsoll: {in_words(name)}"
    return _LABELS.get(name, name)


def added_by(step: str) -> str:
    return _FEATURES[step.rpartition("+")[2]]


def in_words(name: str) -> str:
    *others, last = (_FEATURES[part] for part in name.split("+"))
    return f"{', '.join(others)} and {last}" if others else last


def is_cooler(one: Measures, other: Measures) -> bool:
    return one["hot_pods"] <= min(COOLER * other["hot_pods"], other["hot_pods"] - RARE)


def waits_more(one: Measures, other: Measures) -> bool:
    return one["pending"] > other["pending"] + MORE_WAITING


def harms_more(one: Measures, other: Measures) -> bool:
    return any(one[name] > max(other[name] + least, 1.5 * other[name]) for name, least in _NOTICED.items())


def worth_turning_on(measures: Mapping[str, Measures], *, autoscaled: bool) -> str:
    """The last step that gains on those before it. Nobody should take harm, or evictions for nothing."""
    chosen, *later = steps(autoscaled=autoscaled)
    size = "cores" if autoscaled else "requested_cores"
    for name in later:
        new, old = measures[name], measures[chosen]
        smaller = new[size] < SMALLER * old[size] and (autoscaled or not is_cooler(measures[STOCK], new))
        larger = SMALLER * new[size] > old[size]
        cooler = is_cooler(new, old) and (not larger or new["hot_pods"] <= old["hot_pods"] - _WORTH_CORES)
        harms = harms_more(new, old) and harms_more(new, measures[STOCK])
        gains = smaller or cooler or waits_more(old, new) or (harms_more(old, new) and not larger)
        if gains and not waits_more(new, old) and not harms:
            chosen = name
    return chosen
