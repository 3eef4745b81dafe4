"""Simulated nodes: Node objects whose pods run and report usage, with no container behind them."""

import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager

from plimsoll_sandbox.api import Api, run
from plimsoll_sandbox.control_plane import ControlPlane
from plimsoll_sandbox.nodes import metrics_api
from plimsoll_sandbox.nodes.kubelets import Kubelets
from plimsoll_sandbox.nodes.metrics_api import MetricsApi, PodUsage


@contextmanager
def simulated_nodes(
    plane: ControlPlane,
    pod_usage: PodUsage | None = None,
    *,
    leave_alone: Container[str] = (),
) -> Iterator[None]:
    """Brings to life every Node that is created, as from `manifests.node`, but for some namespaces' pods."""
    api, stopping = Api(plane.kubeconfig), threading.Event()
    metrics = MetricsApi(Kubelets(api, stopping, leave_alone), pod_usage)
    server = run(metrics_api.serve(metrics, plane.cert_dir))
    try:
        metrics_api.register(api, server.addresses[0][1])
        yield
    finally:
        stopping.set()
        run(server.cleanup())
