"""A real etcd, API server, controller manager and any number of schedulers, on loopback."""

import base64
import contextlib
import fcntl
import secrets
import shutil
from pathlib import Path
from typing import Self

import yaml

from plimsoll_sandbox.api import Api, ApiError, Json
from plimsoll_sandbox.binaries import DEFAULT_VERSION, checked_version, program
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.processes import Process, Processes, free_port, wait_for
from plimsoll_sandbox.tls import client_certificate, write_certificate

STATE, LOCK = "sandbox-state", "sandbox.lock"  # within a sandbox's folder
_CONTEXT = "plimsoll-sandbox"
API_RATE = 1000  # requests a second, for every scheduler and controller alike
# Simulated nodes send no heartbeats, so there is no node lifecycle controller to evict their pods.
_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,garbagecollector,"
    "horizontalpodautoscaling,job,namespace,podgc,replicaset,resourcequota,serviceaccount,statefulset"
)


class ControlPlane:
    """Starts on entry, and leaves no process on exit. Its state in `folder` starts afresh each time."""

    api: Api  # as cluster admin
    api_server: Process
    processes: Processes
    addresses: tuple[str, ...] = ("127.0.0.1",)  # those that the certificate names

    def __init__(self, folder: Path, *, version: str = DEFAULT_VERSION) -> None:
        self.folder, self._minor = folder.resolve(), version
        self.version = checked_version(version)
        self.state, self.logs = self.folder / STATE, self.folder / "logs"
        self.kubeconfig = self.state / "kubeconfig"
        self.cert_dir = self.state / "tls"  # tls.crt and tls.key, good for any server on loopback
        self.port, self._token = free_port(), secrets.token_hex()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._claim_folder(stack)
            self.processes = stack.enter_context(contextlib.closing(Processes(self.logs)))
            self._start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _claim_folder(self, stack: contextlib.ExitStack) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = stack.enter_context((self.folder / LOCK).open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SandboxError(f"another sandbox is running in {self.folder}") from None
        published = self.folder / "kubeconfig"
        if published.exists() and _CONTEXT not in published.read_text(errors="replace"):
            raise SandboxError(
                f"{published} is not a sandbox's, and would be overwritten: use another folder"
            )
        published.unlink(missing_ok=True)
        shutil.rmtree(self.state, ignore_errors=True)
        self.state.mkdir(mode=0o700)
        stack.callback(shutil.rmtree, self.state / "etcd", ignore_errors=True)

    def publish_kubeconfig(self) -> Path:
        """Writes `folder/kubeconfig`. Call it when all is ready: scripts wait for that file."""
        return Path(shutil.copy(self.kubeconfig, self.state / "published")).replace(
            self.folder / "kubeconfig"
        )

    def program(self, name: str) -> Path:
        return program(name, self._minor)

    @property
    def ca_bundle(self) -> str:
        return _encoded((self.cert_dir / "tls.crt").read_bytes())

    def _start(self) -> None:
        write_certificate(self.cert_dir, self.addresses)
        self._write_kubeconfig(self.kubeconfig, {"token": self._token})
        self.api = Api(self.kubeconfig)
        self.api_server = self._start_api_server(self._start_etcd())
        self.api_server.wait_until(self._ready)
        self._start_controllers().wait_until(
            lambda: self.api.find("/api/v1/namespaces/default/serviceaccounts/default")
        )

    def _ready(self) -> bool:
        try:
            return bool(self.api.get("/readyz") and self.api.get("/api/v1/namespaces/default"))
        except ApiError:
            return False

    def _start_etcd(self) -> str:
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        flags = {
            "data-dir": self.state / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
            # etcd 3.4 cannot answer the progress requests that the API server's watch cache sends.
            # The cache waits 3 s for one, and more of them only burn CPU.
            "experimental-watch-progress-notify-interval": "1s",
        }
        self._run("etcd", flags)
        return clients

    def _start_api_server(self, etcd: str) -> Process:
        tokens, key = self.state / "tokens.csv", self.cert_dir / "tls.key"
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "tls-cert-file": self.cert_dir / "tls.crt",
            "tls-private-key-file": key,
            "token-auth-file": tokens,
            "client-ca-file": self.cert_dir / "tls.crt",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/16",
            "endpoint-reconciler-type": "none",
            "disable-admission-plugins": "TaintNodesByCondition",  # nothing here would lift the taint
        }
        if self.version.startswith("1.34."):  # these gates need the progress requests too
            flags["feature-gates"] = "SizeBasedListCostEstimate=false,WatchList=false"
        return self._run("kube-apiserver", flags)

    def _start_controllers(self) -> Process:
        flags = {
            "kubeconfig": self.kubeconfig_for_user("system:kube-controller-manager"),
            "use-service-account-credentials": "true",  # admission policies know controllers by name
            "controllers": _CONTROLLERS,
            "leader-elect": "false",
            "horizontal-pod-autoscaler-sync-period": "5s",
            "secure-port": 0,
            "kube-api-qps": API_RATE,
            "kube-api-burst": API_RATE,
        }
        return self._run("kube-controller-manager", flags)

    def _run(self, name: str, flags: Json) -> Process:
        return self.processes.start(name, [self.program(name), *(f"--{k}={v}" for k, v in flags.items())])

    def start_scheduler(
        self, name: str = "default-scheduler", *, config: Json | None = None, kubeconfig: Path | None = None
    ) -> Process:
        """A kube-scheduler: the stock one, unless `config` holds fields of a KubeSchedulerConfiguration."""
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **(config or {}),
            "clientConnection": {
                "kubeconfig": str(kubeconfig or self.kubeconfig_for_user("system:kube-scheduler")),
                "qps": API_RATE,
                "burst": API_RATE,
            },
        }
        path = self.state / f"{name}.yaml"
        path.write_text(yaml.safe_dump(config))
        return self.processes.start(
            name, [self.program("kube-scheduler"), f"--config={path}", "--secure-port=0"]
        )

    def restart_api_server(self) -> None:
        self.api_server.stop()
        self.api_server.start()
        self.api_server.wait_until(self._ready)

    def token_for(self, namespace: str, account: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}"
        wait_for(f"the service account {namespace}/{account}", lambda: self.api.find(path), timeout_s=30)
        reply = self.api.request("POST", f"{path}/token", {"spec": {"expirationSeconds": 365 * 86400}})
        return str(reply["status"]["token"])

    def kubeconfig_for_account(self, namespace: str, account: str) -> Path:
        path = self.state / f"{namespace}.{account}.kubeconfig"
        return self._write_kubeconfig(path, {"token": self.token_for(namespace, account)})

    def kubeconfig_for_user(self, user: str, *groups: str) -> Path:
        """A user with only what RBAC gives that name and those groups."""
        path = self.state / f"{user.replace(':', '.')}.kubeconfig"
        certificate, key = map(_encoded, client_certificate(self.cert_dir, user, groups))
        return self._write_kubeconfig(path, {"client-certificate-data": certificate, "client-key-data": key})

    def _write_kubeconfig(self, path: Path, user: Json) -> Path:
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority-data": self.ca_bundle}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": _CONTEXT, "cluster": cluster}],
            "users": [{"name": _CONTEXT, "user": user}],
            "contexts": [{"name": _CONTEXT, "context": {"cluster": _CONTEXT, "user": _CONTEXT}}],
            "current-context": _CONTEXT,
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(content))
        return path


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
