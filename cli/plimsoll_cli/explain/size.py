"""Why a workload has its size, in three sentences."""

from plimsoll_cli.explain.subjects import Subject
from plimsoll_kube.api.client import Client, decode
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.objects.workloads import workload_of
from plimsoll_kube.savings.accounts import outlook_of
from plimsoll_kube.sizing.pods import quantities
from plimsoll_kube.sizing.profiles import Profile, profile_path
from plimsoll_policy.load.records import CPU, MEMORY, RESOURCES
from plimsoll_policy.savings.account import summed, times
from plimsoll_policy.savings.causes import TURN_ON
from plimsoll_policy.savings.outlook import Outlook
from plimsoll_policy.sizing import Reason, Size
from plimsoll_policy.sizing.capping import rounded_up
from plimsoll_policy.sizing.reasons import ORDER

_NAMES = ("Plimsoll", "Kueue")  # which keep their capital inside a sentence


async def why_this_size(client: Client, subject: Subject) -> list[str]:
    """Empty if it has no profile that the caller may read."""
    kind, name, _ = workload_of(subject.pod.metadata)
    try:
        async with client.open(
            "GET", profile_path(f"{subject.pod.metadata.namespace}/{kind}/{name}")
        ) as answer:
            outlook = outlook_of(decode(await answer.read(), Profile))
    except (NotFoundError, ForbiddenError):
        return []
    return sentences(outlook) if outlook.pods and outlook.containers else []


def sentences(outlook: Outlook) -> list[str]:
    written, current = (times(each, 1 / outlook.pods) for each in (outlook.written, outlook.current))
    used = summed(each.used for each in outlook.containers)
    subject = "Its pod requests" if outlook.pods == 1 else f"Its {outlook.pods:g} pods request, on average,"
    against = "as written" if _both(current) == _both(written) else f"where {_both(written)} were written"
    first = f"{subject} {_both(current)}, {against}."
    cpu, memory = f"{_amount(used, CPU)} on average", f"{_amount(used, MEMORY)} at its peak"
    for_cpu, for_memory = _reason(outlook, CPU), _reason(outlook, MEMORY)
    shared = for_cpu.message if for_cpu and for_cpu is for_memory else ""
    if only := outlook.waiting_for or shared:
        return [first, f"A pod uses {cpu}, and {memory}.", only]
    return [first, _because(f"A pod uses {cpu}", for_cpu), _because(f"It uses {memory}", for_memory)]


def _reason(outlook: Outlook, resource: int) -> Reason | None:
    """That of the container with the largest request, unless something is in the way of all for now."""
    own = max(outlook.containers, key=lambda each: each.current[resource]).reasons[resource]
    passing = [each for each in outlook.reasons if each in TURN_ON or each is outlook.delay]
    return min(filter(None, (own, *passing)), key=ORDER.__getitem__, default=None)


def _because(fact: str, reason: Reason | None) -> str:
    if reason is None:
        return f"{fact}."
    message = reason.message
    return f"{fact}: {message if message.startswith(_NAMES) else message[0].lower() + message[1:]}"


def _both(size: Size) -> str:
    return f"{_amount(size, CPU)} and {_amount(size, MEMORY)}"


def _amount(size: Size, resource: int) -> str:
    text = quantities(Size(*map(rounded_up, size, (CPU, MEMORY)))).get(RESOURCES[resource])
    if resource == CPU and text and text.isdigit():
        return "1 core" if text == "1" else f"{text} cores"
    name = "CPU" if resource == CPU else "memory"
    return f"{text} of {name}" if text else f"no {name}"
