"""Simulated nodes: Node objects whose pods run and report usage, with no container behind them."""

import threading
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from plimsoll_sandbox import metrics_api
from plimsoll_sandbox.api import Api, Json, run
from plimsoll_sandbox.control_plane import ControlPlane
from plimsoll_sandbox.kubelets import Kubelets
from plimsoll_sandbox.metrics_api import MetricsApi, Usage, annotated_usage
from plimsoll_sandbox.mirroring import Mirror


@contextmanager
def simulated_nodes(
    plane: ControlPlane,
    pod_usage: Callable[[Json], Usage] = annotated_usage,
    *,
    leave_alone: Container[str] = (),
) -> Iterator[None]:
    """Brings to life every Node that is created, as from `manifests.node`, but for some namespaces' pods."""
    api, stopping = Api(plane.kubeconfig), threading.Event()
    metrics = MetricsApi(
        Mirror(api, "/api/v1/nodes", stopping), Kubelets(api, stopping, leave_alone).pods, pod_usage
    )
    server = run(metrics_api.serve(metrics, plane.cert_dir))
    try:
        metrics_api.register(api, server.addresses[0][1])
        yield
    finally:
        stopping.set()
        run(server.cleanup())
