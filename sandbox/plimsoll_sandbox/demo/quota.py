"""The demo's second act: two teams ask for quota, and the API server enforces the answers."""

from rich import box
from rich.console import Console
from rich.table import Table

from plimsoll_kube.objects.quantities import amount
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Api, ApiError, Json
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.processes import wait_for

_GROUP = "plimsoll.dev/v1alpha1"
_POOL = {"plimsoll.dev/pool": "general"}
_CPU = "requests.cpu"
_ASKS = {"search": "8", "batch": "200"}
_BATCH_PODS = 6  # of a core each, which fill the quota that the team starts with


def show_quota(console: Console, api: Api) -> None:
    console.rule("2. Answering quota requests", align="left")
    _create_pool(api)
    _fill_quota(api)
    console.print("The team batch has filled its quota. The API server answers its next pod:")
    console.print(f"  {_refusal(api, 'one-more', cores=1)}\n", style="red")

    console.print("Two teams file QuotaRequests.")
    requests = [_ask(api, team, cores) for team, cores in _ASKS.items()]
    console.print(_answers(api, requests))
    for request in requests:
        console.print(f"{request['metadata']['namespace']}: {request['status']['message']}")
    pool = api.get(f"/apis/{_GROUP}/quotapools/general")["status"]
    console.print(
        f"The pool has {pool['capacity'][_CPU]} CPUs and has granted {pool['granted'][_CPU]}, "
        f"under a relax factor of {pool['relaxFactor'][_CPU]:.2f}. The deciding policy is {pool['policy']}.\n"
    )

    path = api.path_of(wait_for("the refused pod to be admitted", lambda: _admit(api, "one-more", cores=1)))
    wait_for("the refused pod to start", lambda: api.get(path)["status"]["phase"] == "Running")
    pod = api.get(path)
    console.print(
        f"The refused pod is now {pod['status']['phase']} on {pod['spec']['nodeName']}.", style="bold green"
    )
    console.print("The grant is still a limit. The API server answers a pod that would pass it:")
    console.print(
        f"  {_refusal(api, 'too-large', cores=amount(requests[-1]['status']['granted'][_CPU]))}", style="red"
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


def _pod(name: str, *, cores: float) -> Json:
    return manifests.pod(
        "batch", name, manifests.pod_template(requests={"cpu": f"{cores:g}"}, nodeSelector=_POOL)
    )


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
    path = api.path_of(
        api.create({"apiVersion": _GROUP, "kind": "QuotaRequest", "metadata": metadata, "spec": spec})
    )

    def enforced() -> Json | None:
        request = api.get(path)
        status = request.get("status", {})
        conditions = {condition["type"]: condition["status"] for condition in status.get("conditions", [])}
        answered = status.get("phase") in ("Granted", "PartiallyGranted")
        return request if answered and conditions.get("Enforced") == "True" else None

    return wait_for(f"the request of {team} to be granted and enforced", enforced)


def _answers(api: Api, requests: list[Json]) -> Table:
    table = Table(
        "team", "CPU asked", "granted", "phase", "ratio", "ResourceQuota", box=box.SIMPLE_HEAD, pad_edge=False
    )
    for request in requests:
        team, status = request["metadata"]["namespace"], request["status"]
        asked, granted, ratio = (
            request["spec"]["hard"][_CPU],
            status["granted"][_CPU],
            status["satisfactionRatio"],
        )
        table.add_row(team, asked, granted, status["phase"], f"{ratio:.2f}", _quota(api, team)["hard"][_CPU])
    return table
