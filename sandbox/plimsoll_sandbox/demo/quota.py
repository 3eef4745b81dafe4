"""The demo's third act: two teams ask for quota, one borrows more, and the API server enforces it."""

from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table

from plimsoll_kube.objects.quantities import amount, parse_quantity
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Api, ApiError, Json
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.processes import wait_for

_GROUP = "plimsoll.dev/v1alpha1"
_POOL = {"plimsoll.dev/pool": "general"}
_CPU = "requests.cpu"
_ASKS = {"search": "8", "batch": "200"}
_BATCH_PODS = 6  # of a core each, which fill the quota that the team starts with
_BORROWED = 8  # cores


def show_quota(console: Console, api: Api) -> None:
    console.rule("3. Answering quota requests", align="left")
    _create_pool(api)
    _fill_quota(api)
    console.print("The team batch has filled its quota. The API server answers its next pod:")
    console.print(f"  {_refusal(api, 'one-more', cores=1)}\n", style="red")

    console.print("Two teams file QuotaRequests.")
    requests = [_ask(api, team, cores) for team, cores in _ASKS.items()]
    console.print(_answers(requests))
    for request in requests:
        console.print(f"{request['metadata']['namespace']}: {request['status']['message']}")
    pool = api.get(f"/apis/{_GROUP}/quotapools/general")["status"]
    console.print(
        f"The pool has {pool['capacity'][_CPU]} CPUs and has given out {pool['granted'][_CPU]}, "
        f"under a relax factor of {pool['relaxFactor'][_CPU]:.2f}. The deciding policy is {pool['policy']}.\n"
    )

    path = api.path_of(wait_for("the refused pod to be admitted", lambda: _admit(api, "one-more", cores=1)))
    wait_for("the refused pod to start", lambda: api.get(path)["status"]["phase"] == "Running")
    pod = api.get(path)
    console.print(
        f"The refused pod is now {pod['status']['phase']} on {pod['spec']['nodeName']}.", style="bold green"
    )
    _borrow(console, api, requests)
    console.print(
        "The quota is still a limit. The API server answers a pod that would pass what batch asked for:"
    )
    console.print(f"  {_refusal(api, 'too-large', cores=amount(_ASKS['batch']))}", style="red")


def _borrow(console: Console, api: Api, requests: list[Json]) -> None:
    firm = amount(api.get(api.path_of(requests[-1]))["status"]["granted"][_CPU])
    replicas = int(firm) - (_BATCH_PODS + 1) + _BORROWED
    console.print(
        f"\nNow batch starts {replicas} more pods of one core, and so uses {_BORROWED} cores more than "
        f"its firm {firm:g}. The pool has idle nodes, and lends them."
    )
    path = api.path_of(api.create(manifests.deployment("batch", "crunch", replicas, _template(cores=1))))
    wait_for("the pods on loan to run", lambda: api.get(path)["status"].get("readyReplicas") == replicas)
    answers = _enforced(api, requests)
    console.print(_answers(answers))
    console.print(f"batch: {answers[-1]['status']['message']}")
    console.print(
        f"All {replicas} pods run. A loan goes back when it is no longer used.\n", style="bold green"
    )


def _create_pool(api: Api) -> None:
    for number in range(2):
        api.create(manifests.node(f"pool-{number}", cpu="16", memory="64Gi", labels=_POOL))
    for team in _ASKS:
        api.create_namespace(team, _POOL)
    spec = {"namespaceSelector": {"matchLabels": _POOL}, "nodeSelector": {"matchLabels": _POOL}}
    api.create({"apiVersion": _GROUP, "kind": "QuotaPool", "metadata": {"name": "general"}, "spec": spec})


def _fill_quota(api: Api) -> None:
    metadata = {"namespace": "batch", "name": "compute"}
    spec = {"hard": {_CPU: str(_BATCH_PODS)}}
    api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec})
    wait_for("the quota to be enforced", lambda: _quota(api, "batch").get("used"))
    for number in range(_BATCH_PODS):
        api.create(_pod(f"worker-{number}", cores=1))


def _quota(api: Api, team: str) -> Json:
    return dict(api.get(f"/api/v1/namespaces/{team}/resourcequotas/compute")["status"])


def _template(*, cores: float) -> Json:
    return manifests.pod_template(requests={"cpu": f"{cores:g}"}, nodeSelector=_POOL)


def _pod(name: str, *, cores: float) -> Json:
    return manifests.pod("batch", name, _template(cores=cores))


def _admit(api: Api, name: str, *, cores: float) -> Json | None:
    """None while admission, which reads quotas from a cache, still refuses the pod."""
    try:
        return dict(api.create(_pod(name, cores=cores)))
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _refusal(api: Api, name: str, *, cores: float) -> str:
    try:
        api.create(_pod(name, cores=cores))
    except ApiError as error:
        if error.status != 403:
            raise
        return str(error)
    raise SandboxError(f"the API server admitted the pod {name}, which is over its quota")


def _ask(api: Api, team: str, cores: str) -> Json:
    metadata, spec = {"namespace": team, "name": "compute"}, {"hard": {_CPU: cores}}
    request = api.create({"apiVersion": _GROUP, "kind": "QuotaRequest", "metadata": metadata, "spec": spec})
    return _enforced(api, [request])[0]


def _enforced(api: Api, requests: list[Json]) -> list[Json]:
    """The requests once they are answered, each with the `hard` CPU of a ResourceQuota that agrees."""

    def enforced(path: str) -> Json | None:
        request = api.get(path)
        status = request.get("status", {})
        conditions = {condition["type"]: condition["status"] for condition in status.get("conditions", [])}
        if status.get("phase") not in ("Granted", "PartiallyGranted") or conditions.get("Enforced") != "True":
            return None
        hard = _quota(api, request["metadata"]["namespace"])["hard"][_CPU]
        whole = sum(parse_quantity(status.get(part, {}).get(_CPU, 0)) for part in ("granted", "lent"))
        return request | {"hard": hard} if whole == parse_quantity(hard) else None

    return [
        wait_for(f"{path} to be granted and enforced", partial(enforced, path))
        for path in map(api.path_of, requests)
    ]


def _answers(requests: list[Json]) -> Table:
    headings = "team", "CPU asked", "granted", "phase", "ratio", "ResourceQuota", "of which lent"
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    for request in requests:
        team, status = request["metadata"]["namespace"], request["status"]
        table.add_row(
            team,
            request["spec"]["hard"][_CPU],
            status["granted"][_CPU],
            status["phase"],
            f"{status['satisfactionRatio']:.2f}",
            request["hard"],
            status.get("lent", {}).get(_CPU, "0"),
        )
    return table
