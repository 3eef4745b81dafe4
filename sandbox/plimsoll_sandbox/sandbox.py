"""A whole local cluster: the control plane, simulated nodes, and Plimsoll as the chart sets it up."""

import contextlib
import sys
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml
from prometheus_client.parser import text_string_to_metric_families

from plimsoll_sandbox import chart
from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.binaries import DEFAULT_VERSION
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.control_plane import ControlPlane
from plimsoll_sandbox.nodes import simulated_nodes
from plimsoll_sandbox.nodes.autoscaler import NodeAutoscaler
from plimsoll_sandbox.nodes.loads import PodUsage
from plimsoll_sandbox.processes import Process, free_port

# The services run as local processes, in place of these.
_NOT_APPLIED = ("Deployment", "CronJob", "PodDisruptionBudget")
_STOP_SECONDS = 20
_LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Service:
    """A running extender or operator."""

    process: Process
    port: int  # the extender's, or the webhooks'
    metrics_port: int

    def read(self, path: str) -> str | None:
        """The body of a route on the metrics port, or None unless it answers 200."""
        try:
            with _LOOPBACK.open(f"http://127.0.0.1:{self.metrics_port}{path}", timeout=10) as reply:
                return str(reply.read().decode())
        except OSError:
            return None

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: self.read("/readyz") is not None)

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples with that name and those labels."""
        families = text_string_to_metric_families(self.read("/metrics") or "")
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Sandbox:
    """Entering starts a cluster with the chart's objects and the stock scheduler, but no node or service."""

    api: Api  # as cluster admin

    def __init__(
        self,
        folder: Path,
        *,
        version: str = DEFAULT_VERSION,
        values: Json | None = None,
        settings: Sequence[str] = (),
        pod_usage: PodUsage | None = None,
    ) -> None:
        """`values` are chart values, and `settings` go over them, each as Helm's `--set` takes it."""
        self.plane = ControlPlane(folder, version=version)
        self.manifests = chart.render(self.plane.version, values or {}, settings)
        self.services: dict[str, Service] = {}  # those of `start_services`
        self._values, self._pod_usage = values or {}, pod_usage
        self._scheduler: Process | None = None
        self._extender_port = free_port()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.api = stack.enter_context(self.plane).api
            self.stock_scheduler = self.plane.start_scheduler()
            self.api.create_namespace(NAMESPACE)
            self._apply_chart()
            stack.enter_context(simulated_nodes(self.plane, self._pod_usage))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _apply_chart(self) -> None:
        for manifest in self.manifests:
            if manifest["kind"] not in _NOT_APPLIED and "webhooks" not in manifest:
                self.api.apply(manifest)

    def check(self) -> None:
        """Raises if a program has ended. A scheduler that lost its Lease, as after a stall, starts again."""
        scheduler = self._scheduler
        ended = scheduler and scheduler.exit_code == 1
        if scheduler and ended and b"Leaderelection lost" in scheduler.log.read_bytes()[-200:]:
            scheduler.start()
        self.plane.processes.check()

    def upgrade(self, settings: Sequence[str], *extender_flags: str) -> dict[str, Service]:
        """Renders the chart with these settings in place of the first, and restarts the services.

        It runs no hook. `upgrades.upgrade` restores first, as the chart's hook does.
        """
        before, old = self.manifests, self.services
        self.manifests = chart.render(self.plane.version, self._values, settings)
        self._apply_chart()
        if self._scheduler:
            self._scheduler.stop(grace_s=_STOP_SECONDS)
            old["extender"].process.stop(grace_s=_STOP_SECONDS)
        self.start_services(*extender_flags)
        if "operator" in old:  # it has served the webhooks until now
            old["operator"].process.stop(grace_s=_STOP_SECONDS)
        for manifest in before:
            kind, name = manifest["kind"], manifest["metadata"]["name"]
            if kind not in _NOT_APPLIED and not chart.named(self.manifests, kind, name):
                self.api.delete(self.api.path_of(manifest))
        return self.services

    def start_plimsoll(self, *extender_flags: str) -> tuple[Service, Service]:
        """Returns the extender and the operator when they are ready. The values must leave both on."""
        services = self.start_services(*extender_flags)
        return services["extender"], services["operator"]

    def start_services(self, *extender_flags: str) -> dict[str, Service]:
        """Starts whatever the values switch on, and returns it by name when it is ready."""
        services, self._scheduler = {}, None
        if chart.named(self.manifests, "Deployment", "plimsoll-scheduler"):
            services["extender"] = self.start_extender(*extender_flags, wait=False)
            self._scheduler = self.start_scheduler()
        if chart.named(self.manifests, "Deployment", "plimsoll-operator"):
            services["operator"] = self.start_operator()
            self.send_webhooks_to(services["operator"])
        for service in services.values():
            service.wait_until_ready()
        self.services = services
        return services

    def autoscaler(self, name: str, *, pool: str = "node") -> NodeAutoscaler:
        """`karpenter` or `cluster-autoscaler`, for a pool of 8-core nodes. It acts once it is started."""
        log = self.plane.logs / "autoscaler.log"
        autoscaler = NodeAutoscaler(Api(self.plane.kubeconfig), name, pool=pool, log=log)
        self._stack.callback(autoscaler.stop)
        return autoscaler

    def scheduler_config(self, extender_port: int | None = None) -> Json:
        """The chart's KubeSchedulerConfiguration, pointed at the local extender."""
        config_map = chart.named(self.manifests, "ConfigMap", "plimsoll-scheduler")
        assert config_map, "placement is switched off in these values"
        config: Json = yaml.safe_load(config_map["data"]["config.yaml"])
        for extender in config["extenders"]:
            extender["urlPrefix"] = f"http://127.0.0.1:{extender_port or self._extender_port}"
        return config

    def start_scheduler(self, name: str = "plimsoll-scheduler", *, config: Json | None = None) -> Process:
        kubeconfig = self.plane.kubeconfig_for_account(NAMESPACE, "plimsoll-scheduler")
        return self.plane.start_scheduler(
            name, config=config or self.scheduler_config(), kubeconfig=kubeconfig
        )

    def start_extender(
        self, *flags: str, name: str = "extender", port: int | None = None, wait: bool = True
    ) -> Service:
        """By default on the port that `start_scheduler` calls. `flags` override the chart's."""
        port = port or self._extender_port
        local = [f"--port={port}", "--metrics-host=127.0.0.1", *flags]
        return self._start(name, "plimsoll-scheduler", "extender", local, port, wait)

    def start_operator(self, *flags: str, name: str = "operator", wait: bool = True) -> Service:
        """Its webhooks are not called until `send_webhooks_to`. `flags` override the chart's."""
        port = free_port()
        local = [f"--webhook-port={port}", "--host=127.0.0.1", f"--cert-dir={self.plane.cert_dir}", *flags]
        return self._start(name, "plimsoll-operator", "operator", local, port, wait)

    def _start(
        self, name: str, account: str, container: str, flags: Sequence[str], port: int, wait: bool
    ) -> Service:
        deployment = chart.named(self.manifests, "Deployment", account)
        assert deployment, f"{account} is switched off in these values"
        containers = deployment["spec"]["template"]["spec"]["containers"]
        args = next(c["args"] for c in containers if c["name"] == container)
        args = [arg for arg in args if arg != "--issue-certificate"]  # it would not be good for loopback
        metrics_port, kubeconfig = free_port(), self.plane.kubeconfig_for_account(NAMESPACE, account)
        command = [sys.executable, "-m", "plimsoll_cli", *args, f"--kubeconfig={kubeconfig}"]
        process = self.plane.processes.start(name, [*command, f"--metrics-port={metrics_port}", *flags])
        service = Service(process, port, metrics_port)
        if wait:
            service.wait_until_ready()
        return service

    def send_webhooks_to(self, operator: Service) -> None:
        """Applies the chart's webhook configurations, with that replica in place of the Service."""

        def on_loopback(webhook: Json) -> Json:
            url = f"https://127.0.0.1:{operator.port}{webhook['clientConfig']['service']['path']}"
            return webhook | {"clientConfig": {"url": url, "caBundle": self.plane.ca_bundle}}

        for manifest in self.manifests:
            if "webhooks" in manifest:
                self.api.apply(manifest | {"webhooks": list(map(on_loopback, manifest["webhooks"]))})
