"""The SizingPolicies of a cluster: which of them apply to a pod, and what each one's status says."""

from collections.abc import Callable, Collection, Iterator, Mapping

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.paths import in_namespace
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.constraints import selects
from plimsoll_kube.sizing.terms import Policy, read_policy
from plimsoll_policy.sizing.workload import Terms

POLICIES = "/apis/plimsoll.dev/v1alpha1/sizingpolicies"
MAX_POLICIES = 200  # in one namespace, since each is tried on every pod that is admitted there
_TOO_MANY = f"its namespace has more than {MAX_POLICIES} SizingPolicies"
_MAX_WORKLOADS_SHOWN, _MAX_PROBLEMS_SHOWN = 100, 20  # as in the CRD


class Policies:
    """Run `watch` to follow the cluster, or call `list_once`."""

    def __init__(self, client: Client, *, on_change: Callable[[str], object] = lambda _: None) -> None:
        """`on_change` is given the namespace. A change of status alone does not call it."""
        self.watch = Watch(client, POLICIES, Json, changed=self.changed, gone=self.gone)
        self._client = client
        self._on_change = on_change
        self._by_namespace: dict[str, dict[str, Policy]] = {}
        self._statuses: dict[str, Json] = {}

    def __iter__(self) -> Iterator[Policy]:
        return iter([policy for within in self._by_namespace.values() for policy in within.values()])

    async def list_once(self, namespace: str | None = None) -> None:
        for body in await self._client.list(in_namespace(POLICIES, namespace)):
            self.changed(f"{body['metadata']['namespace']}/{body['metadata']['name']}", body)

    def changed(self, key: str, body: Json) -> None:
        policy = read_policy(body)
        self._statuses[key] = body.get("status") or {}
        within = self._by_namespace.setdefault(policy.namespace, {})
        if within.get(policy.name) != policy:
            within[policy.name] = policy
            self._on_change(policy.namespace)

    def gone(self, key: str) -> None:
        namespace, _, name = key.partition("/")
        self._statuses.pop(key, None)
        if self._by_namespace.get(namespace, {}).pop(name, None):
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]
            self._on_change(namespace)

    def terms(self, namespace: str, labels: Mapping[str, str] | None) -> tuple[Terms, ...]:
        """Those that select a pod with these labels. The plan takes the safest of them."""
        within = self._by_namespace.get(namespace, {})
        if len(within) > MAX_POLICIES:
            return (Terms(problem=_TOO_MANY),)
        return tuple(
            within[name].terms for name in sorted(within) if selects(within[name].selector, labels or {})
        )

    def new_status(
        self, policy: Policy, *, workloads: Collection[str], containers: Collection[str], time: str
    ) -> Json | None:
        """What to merge into its status, or None if that is up to date.

        `workloads` are those that it matches, as `Kind/name`, and `containers` are the names in their pods.
        """
        faults = list(policy.problems)
        if len(self._by_namespace.get(policy.namespace, ())) > MAX_POLICIES:
            faults.insert(0, _TOO_MANY)
        if workloads:
            absent = sorted(policy.terms.containers.keys() - {"*", *containers})
            doubts = [f"none of the pods that it selects has a container named {name!r}" for name in absent]
        else:
            doubts = [] if faults else ["it selects no pod at present"]
        stored = self._statuses.get(f"{policy.namespace}/{policy.name}", {})
        valid = "False" if faults else "True"
        before: Json = next((each for each in stored.get("conditions") or () if each["status"] == valid), {})
        status = {
            "observedGeneration": policy.generation,
            "matched": len(workloads),
            "workloads": sorted(workloads)[:_MAX_WORKLOADS_SHOWN],
            "problems": (faults + doubts)[:_MAX_PROBLEMS_SHOWN],
            "conditions": [
                {
                    "type": "Valid",
                    "status": valid,
                    "reason": "BadPolicy" if faults else "Understood",
                    "message": f"Its workloads stay as written: {faults[0]}."
                    if faults
                    else "Its terms hold.",
                    "observedGeneration": policy.generation,
                    "lastTransitionTime": before.get("lastTransitionTime", time),
                }
            ],
        }
        return None if status == stored else status


def status_path(policy: Policy) -> str:
    return f"{in_namespace(POLICIES, policy.namespace)}/{policy.name}/status"
