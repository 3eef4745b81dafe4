"""Real usage for a kind cluster: metrics-server, or without a registry, Prometheus scraping the kubelets."""

import json
from contextlib import closing, contextmanager

from e2e.clusters.cluster import LOGS, run
from plimsoll_sandbox.binaries import program
from plimsoll_sandbox.processes import Processes, free_port

# It needs Kubernetes 1.31 or later.
_MANIFESTS = "https://github.com/kubernetes-sigs/metrics-server/releases/download/v0.8.0/components.yaml"
_IMAGE = (
    "registry.k8s.io/metrics-server/metrics-server:v0.8.0"
    "@sha256:89258156d0e9af60403eafd44da9676fd66f600c7934d468ccc17e42b199aee2"
)


@contextmanager
def usage_source(cluster, folder, version):
    """Yields the URL of Prometheus, which is empty where the cluster serves metrics.k8s.io."""
    kubectl = (program("kubectl", version), f"--kubeconfig={cluster.kubeconfig}", "--namespace=kube-system")
    if cluster.packaged:
        with _prometheus(cluster, folder, kubectl) as url:
            yield url
    else:
        _install_metrics_server(cluster, kubectl)
        yield ""


def _install_metrics_server(cluster, kubectl):
    pod = "/spec/template/spec"
    changes = [
        {"op": "replace", "path": f"{pod}/containers/0/image", "value": _IMAGE},
        # kind's kubelets sign their own certificates.
        {"op": "add", "path": f"{pod}/containers/0/args/-", "value": "--kubelet-insecure-tls"},
        {"op": "add", "path": f"{pod}/nodeSelector", "value": {"kubernetes.io/hostname": cluster.nodes[0]}},
    ]
    run(*kubectl, "apply", f"--filename={_MANIFESTS}")
    run(*kubectl, "patch", "deployment/metrics-server", "--type=json", f"--patch={json.dumps(changes)}")
    run(*kubectl, "rollout", "status", "deployment/metrics-server", "--timeout=5m")
    run(*kubectl, "wait", "--for=condition=Available", "apiservice/v1beta1.metrics.k8s.io", "--timeout=5m")


@contextmanager
def _prometheus(cluster, folder, kubectl):
    """Runs beside the engine, where pods reach it at the gateway of the nodes' network."""
    run(*kubectl, "create", "serviceaccount", "prometheus")
    run(*kubectl, "create", "clusterrole", "prometheus", "--verb=get", "--resource=nodes/metrics")
    binding = ("--clusterrole=prometheus", "--serviceaccount=kube-system:prometheus")
    run(*kubectl, "create", "clusterrolebinding", "prometheus", *binding)
    networks = {
        node["Name"].lstrip("/"): node["NetworkSettings"]["Networks"]["kind"]
        for node in json.loads(run("docker", "inspect", *cluster.nodes))
    }
    job = {
        "job_name": "kubelet",
        "scrape_interval": "5s",
        "scheme": "https",
        "metrics_path": "/metrics/cadvisor",
        "authorization": {"credentials": run(*kubectl, "create", "token", "prometheus").strip()},
        "tls_config": {"insecure_skip_verify": True},
        "static_configs": [
            {"targets": [f"{network['IPAddress']}:10250"], "labels": {"node": node}}
            for node, network in networks.items()
        ],
    }
    (folder / "config.yaml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"{networks[cluster.nodes[0]]['Gateway']}:{free_port()}"
    flags = [f"--config.file={folder}/config.yaml", f"--storage.tsdb.path={folder}/data"]
    with closing(Processes(LOGS)) as processes:
        processes.start("prometheus", ["prometheus", *flags, f"--web.listen-address={address}"])
        yield f"http://{address}"
