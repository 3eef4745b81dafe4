"""A kind cluster of two nodes, with a name and a kubeconfig of its own.

It runs on the official node image, or on the one that `packaged` builds.
"""

import json
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, field

from e2e.clusters.cluster import IMAGE_NAME, LOGS, REPOSITORY, Cluster, SetupError, run
from plimsoll_sandbox.binaries import conda_programs
from plimsoll_sandbox.processes import wait_for

# A node image suits only the kind release that published it, and a tag may be published again.
_KIND = "kubernetes-kind 0.31.*"
OFFICIAL_NODE_IMAGES = {
    "1.31": "kindest/node:v1.31.14@sha256:6f86cf509dbb42767b6e79debc3f2c32e4ee01386f0489b3b2be24b0a55aac2b",
    "1.32": "kindest/node:v1.32.11@sha256:5fc52d52a7b9574015299724bd68f183702956aa4a2116ae75a63cb574b35af8",
    "1.33": "kindest/node:v1.33.7@sha256:d26ef333bdb2cbe9862a0f7c3803ecc7b4303d8cea8e814b481b09949d353040",
    "1.34": "kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48",
}
PACKAGED_BASE_IMAGE = "localhost/python"
_ROLES = {"control-plane": "InitConfiguration", "worker": "JoinConfiguration"}


def packaged_node_image(version):
    return f"localhost/node:{version}"


def kind_program():
    return conda_programs("kind", _KIND) / "kind"


def check_requirements(version, *, packaged):
    """Raises with one sentence, before anything is fetched or built."""
    if packaged:
        if not _docker_answers("image", "inspect", packaged_node_image(version)):
            raise SetupError("--cluster node needs the engine that `make e2e-node` starts.")
    elif version not in OFFICIAL_NODE_IMAGES:
        known = ", ".join(OFFICIAL_NODE_IMAGES)
        raise SetupError(
            f"kind has node images for Kubernetes {known}, so for {version} run `make e2e-node`."
        )
    elif not _docker_answers("info"):
        raise SetupError("No Docker engine answers, so start one, or run `make e2e-node` as root instead.")


def _docker_answers(*arguments):
    return (
        shutil.which("docker") and not subprocess.run(["docker", *arguments], capture_output=True).returncode
    )


@dataclass
class KindCluster(Cluster):
    name: str = field(kw_only=True)
    packaged: bool = field(kw_only=True)

    def load(self, image, nodes):
        run(
            kind_program(), "load", "docker-image", image, f"--name={self.name}", f"--nodes={','.join(nodes)}"
        )


def build_image(name, source, *, packaged):
    """Builds the Dockerfile in `source`, unchanged. The packaged base finds its wheels on loopback."""
    offline = [f"--build-arg=BASE_IMAGE={PACKAGED_BASE_IMAGE}", "--network=host"] if packaged else []
    run("docker", "build", *offline, f"--tag={name}", source)


def _configuration(version, *, packaged, millicores):
    nodes = [{"role": role} for role in _ROLES]
    if millicores:  # every node sees all of the machine's cores, so the rest are reserved
        machine = int(run("docker", "info", "--format={{.NCPU}}")) * 1000
        for node, size in zip(nodes, millicores, strict=True):
            reserved = {"kubeletExtraArgs": {"system-reserved": f"cpu={max(machine - size, 0)}m"}}
            patch = {"kind": _ROLES[node["role"]], "nodeRegistration": reserved}
            node["kubeadmConfigPatches"] = [json.dumps(patch)]
    # Nothing here looks up a name.
    patches = [{"kind": "InitConfiguration", "skipPhases": ["preflight", "addon/coredns"]}]
    if packaged and version >= "1.34":  # these need a later etcd than conda-forge has
        gates = {"feature-gates": "SizeBasedListCostEstimate=false,WatchList=false"}
        patches.append({"kind": "ClusterConfiguration", "apiServer": {"extraArgs": gates}})
    return {
        "kind": "Cluster",
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "nodes": nodes,
        "kubeadmConfigPatches": [json.dumps(patch) for patch in patches],
    }


@contextmanager
def kind_cluster(folder, version, *, packaged, millicores=(), keep_logs=lambda: False):
    """`millicores` is what the control plane and the worker may allocate. Both take pods.

    The nodes' logs are kept if setup fails, or if `keep_logs()` is true at the end.
    """
    name, kubeconfig, config = f"plimsoll-{secrets.token_hex(3)}", folder / "kubeconfig", folder / "kind.json"
    kind, ours = kind_program(), (f"--name={name}", f"--kubeconfig={kubeconfig}")
    image = packaged_node_image(version) if packaged else OFFICIAL_NODE_IMAGES[version]
    config.write_text(json.dumps(_configuration(version, packaged=packaged, millicores=millicores)))
    build_image(IMAGE_NAME, REPOSITORY, packaged=packaged)
    failed = True
    try:
        run(kind, "create", "cluster", *ours, f"--config={config}", f"--image={image}", "--retain")
        cluster = KindCluster(kubeconfig, [f"{name}-{role}" for role in _ROLES], name=name, packaged=packaged)
        cluster.load(IMAGE_NAME, cluster.nodes)
        _open_nodes(cluster)
        yield cluster
        failed = keep_logs()
    finally:
        if failed:
            subprocess.run([kind, "export", "logs", LOGS / name, f"--name={name}"], capture_output=True)
        subprocess.run([kind, "delete", "cluster", *ours], capture_output=True)


def _open_nodes(cluster):
    def ready():
        nodes = cluster.api.items("/api/v1/nodes")
        taints = {taint["key"] for node in nodes for taint in node["spec"].get("taints", [])}
        proxies = cluster.api.items("/api/v1/namespaces/kube-system/pods", labelSelector="k8s-app=kube-proxy")
        running = [item for item in proxies if item["status"]["phase"] == "Running"]
        return len(running) == len(cluster.nodes) and taints <= {"node-role.kubernetes.io/control-plane"}

    wait_for("the nodes to be ready", ready, timeout_s=300, every_s=1)
    cluster.api.patch(f"/api/v1/nodes/{cluster.nodes[0]}", {"spec": {"taints": None}})
