"""Simulated nodes: Node objects whose pods run and report usage, with no container behind them."""

import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager

from plimsoll_sandbox.api import Api, run, start
from plimsoll_sandbox.control_plane import ControlPlane
from plimsoll_sandbox.nodes import metrics_api
from plimsoll_sandbox.nodes.kubelets import Kubelets
from plimsoll_sandbox.nodes.loads import Loads, PodUsage
from plimsoll_sandbox.nodes.memory import MemoryManager
from plimsoll_sandbox.nodes.metrics_api import MetricsApi


@contextmanager
def simulated_nodes(
    plane: ControlPlane,
    pod_usage: PodUsage | None = None,
    *,
    leave_alone: Container[str] = (),
) -> Iterator[None]:
    """Brings to life every Node that is created, as from `manifests.node`, but for some namespaces' pods."""
    api, stopping = Api(plane.kubeconfig), threading.Event()
    kubelets = Kubelets(api, stopping, leave_alone)
    loads = Loads(api, stopping, kubelets, pod_usage)
    server = run(metrics_api.serve(MetricsApi(loads), plane.cert_dir))
    start(MemoryManager(api, kubelets, loads).run(stopping))
    try:
        metrics_api.register(api, server.addresses[0][1])
        yield
    finally:
        stopping.set()
        run(server.cleanup())
