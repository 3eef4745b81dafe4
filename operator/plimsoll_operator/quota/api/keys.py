"""The keys of a ResourceQuota: their spellings, their units, and those that would do nothing."""

import re
from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, Decimal
from functools import lru_cache
from typing import NamedTuple

from plimsoll_kube.objects.quantities import QuantityError, amount, format_quantity, parse_quantity

Amounts = dict[str, Decimal]  # by canonical key

CPU, MEMORY, EPHEMERAL = "requests.cpu", "requests.memory", "requests.ephemeral-storage"
LIMITS = ("limits.cpu", "limits.memory", "limits.ephemeral-storage")
ZERO = Decimal(0)

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_TWO_SPELLINGS = (
    *("configmaps", "persistentvolumeclaims", "replicationcontrollers"),
    *("resourcequotas", "secrets", "services"),
)
_COUNTS = {*_TWO_SPELLINGS, "pods", "services.loadbalancers", "services.nodeports"}
_CORE = {*_TWO_SPELLINGS, "pods", "endpoints", "limitranges", "podtemplates", "serviceaccounts"}
_GROUPS = {
    **dict.fromkeys(("deployments", "replicasets", "statefulsets", "daemonsets"), "apps"),
    **dict.fromkeys(("jobs", "cronjobs"), "batch"),
    **dict.fromkeys(("ingresses", "networkpolicies"), "networking.k8s.io"),
}
_OPENSHIFT = {"openshift.io/imagestreams", "openshift.io/images", "openshift.io/image-tags"}
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_QUALIFIED = re.compile(rf"({_LABEL}(\.{_LABEL})*/)?[A-Za-z0-9]([-\w.]{{0,61}}[A-Za-z0-9])?", re.ASCII)
_HUGE_PAGES = re.compile(r"requests\.hugepages-\d+[KMG]i", re.ASCII)
_BY_CLASS = re.compile(
    r".+\.(storageclass\.storage\.k8s\.io/(requests\.storage|persistentvolumeclaims)"
    r"|deviceclass\.resource\.k8s\.io/devices)"
    r"|requests\.deviceclass\.resource\.kubernetes\.io/.+"
)
_MAX_KEY_LENGTH = 253


class Problem(NamedTuple):
    reason: str  # a condition's reason
    message: str  # the cause, then the cure


@lru_cache(maxsize=4096)
def canonical(key: str) -> str:
    """One spelling for keys that count the same thing."""
    if key in _COMPUTE or key.startswith("hugepages-"):
        return f"requests.{key}"
    return key.removeprefix("count/") if key.removeprefix("count/") in _TWO_SPELLINGS else key


def is_extended(key: str) -> bool:
    domain, slash, _ = key.partition("/")
    native = domain.endswith(".kubernetes.io") or _BY_CLASS.fullmatch(key)
    return bool(slash) and key.startswith("requests.") and not native


def is_on_nodes(key: str) -> bool:
    return key in (CPU, MEMORY, EPHEMERAL) or key.startswith("requests.hugepages-") or is_extended(key)


def is_of_pods(key: str) -> bool:
    return key == "pods" or is_on_nodes(request_of(key))


def limit_of(key: str) -> str:
    return key.replace("requests.", "limits.", 1)


def request_of(key: str) -> str:
    return key.replace("limits.", "requests.", 1) if key in LIMITS else key


@lru_cache(maxsize=4096)
def step(key: str) -> Decimal:
    """What a partial grant is a multiple of."""
    if key in (CPU, "limits.cpu"):
        return Decimal("0.01")
    name = key.rpartition("/")[2]
    in_bytes = name.startswith(("requests.", "limits.")) and not (
        key.startswith("count/") or is_extended(key)
    )
    return Decimal(2**20 if in_bytes else 1)


@lru_cache(maxsize=4096)
def exact(value: float) -> Decimal:
    """Without the noise that sums of floats gather."""
    return Decimal(f"{value:.3f}")


@lru_cache(maxsize=16384)
def text(key: str, value: Decimal) -> str:
    return format_quantity(value, binary=step(key) > 1)


def texts(amounts: Amounts) -> dict[str, str]:
    return {key: text(key, value) for key, value in amounts.items()}


@lru_cache(maxsize=16384)
def readable(key: str, value: Decimal) -> str:
    """For people: 1.5 and 2.25Gi in place of 1500m and 2304Mi."""
    size, unit = 1, ""
    if step(key) > 1:
        units = ((2**40, "Ti"), (2**30, "Gi"), (2**20, "Mi"), (2**10, "Ki"))
        size, unit = next((found for found in units if value >= found[0]), (1, ""))
    return f"{value / size:.{2 if unit else 3}f}".rstrip("0").rstrip(".") + unit


def tightest(tables: Iterable[Amounts]) -> Amounts:
    found: Amounts = {}
    for table in tables:
        found |= {key: min(value, found[key]) if key in found else value for key, value in table.items()}
    return found


def largest(tables: Iterable[Amounts]) -> Amounts:
    found: Amounts = {}
    for table in tables:
        found |= {key: max(value, found[key]) if key in found else value for key, value in table.items()}
    return found


def total(tables: Iterable[Amounts]) -> Amounts:
    found: Amounts = {}
    for table in tables:
        found |= {key: value + found.get(key, ZERO) for key, value in table.items()}
    return found


def short(key: str) -> str:
    return key if key == "requests.storage" else key.removeprefix("requests.")


def in_order(key: str) -> tuple[bool, bool, bool, str]:
    return key != CPU, key != MEMORY, not is_extended(key), key


def spoken(key: str, value: Decimal) -> str:
    return f"{readable(key, value)} {short(key)}"


def summary(amounts: Amounts, *, most: int = 3) -> str:
    shown = [f"{short(key)}={readable(key, amounts[key])}" for key in sorted(amounts, key=in_order)[:most]]
    return ",".join(shown) + (f",+{len(amounts) - most}" if len(amounts) > most else "")


@lru_cache(maxsize=16384)
def _trusted(quantity: str) -> Decimal:
    try:
        return max(ZERO, parse_quantity(quantity))
    except QuantityError:
        return exact(amount(quantity))  # the API server accepts larger ones than we do


def amounts_of(hard: Mapping[str, object] | None) -> Amounts:
    """Values that the API server has accepted. Of two spellings, the tighter binds."""
    found: Amounts = {}
    for spelling, quantity in (hard or {}).items():
        key, value = canonical(spelling), _trusted(str(quantity))
        found[key] = min(value, found.get(key, value))
    return found


def checked(hard: Mapping[str, object]) -> tuple[Amounts, Problem | None]:
    """Values that a user wrote, or all that is wrong with them."""
    found: Amounts = {}
    spelled: dict[str, str] = {}
    problems = []
    for spelling, quantity in hard.items():
        key = canonical(spelling)
        if why := key_problem(spelling):
            problems.append(Problem("InvalidKey", why))
        elif why := _value_problem(key, quantity):
            problems.append(Problem("InvalidQuantity", f"{spelling}: {why}."))
        elif found.setdefault(key, value := _as_stored(str(quantity))) != value:
            other = spelled[key]
            why = f"{other} ({hard[other]}) and {spelling} ({quantity}) are two spellings of one limit"
            problems.append(Problem("ConflictingKeys", f"{why}, and they disagree. Keep only {key}."))
        else:
            spelled[key] = spelling
    if problems:
        return {}, Problem(problems[0].reason, " ".join(problem.message for problem in problems[:5]))
    return found, None


def checked_ask(hard: Mapping[str, object]) -> tuple[Amounts, Problem | None]:
    """The same for a team's quota, which a forgotten unit would all but shut."""
    amounts, problem = checked(hard)
    if why := forgotten_unit(hard, amounts):
        return {}, Problem("InvalidQuantity", why)
    return amounts, problem


def forgotten_unit(hard: Mapping[str, object], amounts: Amounts) -> str | None:
    """`amounts` is what `checked` made of it."""
    for spelling, quantity in hard.items() if amounts else ():
        key = canonical(spelling)
        if step(key) > 1 and 0 < amounts[key] < step(key) and str(quantity).strip()[-1] in "0123456789.":
            cure = f"Give it a unit, such as {quantity}Gi or {quantity}Mi"
            return f"{spelling}: {quantity} means {quantity} bytes. {cure}."
    return None


def _as_stored(quantity: str) -> Decimal:
    """The API server rounds a quota up to a thousandth. Left finer, its value would look like an edit."""
    return parse_quantity(quantity).quantize(Decimal("0.001"), ROUND_CEILING)


def _value_problem(key: str, quantity: object) -> str | None:
    if isinstance(quantity, bool) or not isinstance(quantity, str | int | float):
        return "the value must be a quantity, such as 500m, 2 or 1.5Gi"
    try:
        value = parse_quantity(quantity)
    except QuantityError as error:
        return str(error)
    if value < 0:
        return f"{quantity} is negative. Ask for the whole quota that you want, zero or more"
    if value % 1 and step(key) == 1:
        cure = f"Ask for a whole number, such as {int(value) + 1}"
        return f"{quantity} is a fraction, and this is counted in whole units. {cure}"
    if 0 < value < 1024 and step(key) > 1 and str(quantity).endswith("m"):
        return f"{quantity} is in thousandths of a byte. Write {str(quantity)[:-1]}Mi for mebibytes"
    return None


def key_problem(spelling: str) -> str | None:
    if len(spelling) > _MAX_KEY_LENGTH or not _QUALIFIED.fullmatch(spelling):
        return (
            f"{spelling[:80]!r} is not a valid quota key. Use one such as requests.cpu or count/jobs.batch."
        )
    key = canonical(spelling)
    if (
        key in _COUNTS | _OPENSHIFT
        or key == "requests.storage"
        or request_of(key) in (CPU, MEMORY, EPHEMERAL)
    ):
        return None
    if _HUGE_PAGES.fullmatch(key) or _BY_CLASS.fullmatch(key) or is_extended(key):
        return None
    name = key.removeprefix("count/")
    if name != key and name.islower() and (name in _CORE or "." in name):
        return None
    return f"{spelling} would do nothing: {_cure(key)}."


def _cure(key: str) -> str:
    bare = key.removeprefix("limits.").removeprefix("requests.")
    name = key.removeprefix("count/")
    if name in _GROUPS:
        return f"an object count names its API group. Use count/{name}.{_GROUPS[name]}"
    if name != key:
        return "an object count is count/<plural>.<group> in lower case, such as count/jobs.batch"
    if bare == "storage" or _HUGE_PAGES.fullmatch(f"requests.{bare}") or is_extended(f"requests.{bare}"):
        return f"Kubernetes counts this resource only by its requests. Use requests.{bare}"
    return (
        "Kubernetes counts nothing under that key. Use one such as requests.cpu, limits.memory, "
        "requests.storage, requests.nvidia.com/gpu, pods or count/jobs.batch"
    )
