"""A stand-in for the kubelet, which runs the chart's pods as local processes on loopback.

It follows each pod's own command, volumes, service account, readiness probe and preStop sleep. Only
paths, addresses and ports are changed.
"""

import base64
import contextlib
import itertools
import re
import ssl
import sys
import threading
import time
import urllib.request

import yaml

from plimsoll_sandbox.api import ApiError
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.mirror import Mirror
from plimsoll_sandbox.nodes.statuses import timestamp
from plimsoll_sandbox.processes import free_port

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_PROBER = urllib.request.build_opener(
    urllib.request.ProxyHandler({}),
    urllib.request.HTTPSHandler(context=ssl._create_unverified_context()),  # as a kubelet probes
)


class LocalPod:
    def __init__(self, plane, pod, address):
        self.pod, self.address = pod, address
        self.deleted = threading.Event()
        self.ready = False
        self.processes = {}
        self._plane = plane
        self._folder = plane.state / "pods" / pod["metadata"]["uid"]
        self._path = f"{PODS}/{pod['metadata']['name']}"
        self._ports = {}

    def port(self, port):
        """The local port that stands for one of the pod's, given by number or by name."""
        declared = (p for container in self.pod["spec"]["containers"] for p in container.get("ports", []))
        number = next((p["containerPort"] for p in declared if p["name"] == port), port)
        return self._ports.setdefault(int(number), free_port())

    def live(self):
        with contextlib.suppress(ApiError):  # the pod, or the cluster, is gone
            self._start()
            self._follow()
            self.deleted.wait()
            self._stop()

    def _start(self):
        spec, name = self.pod["spec"], self.pod["metadata"]["name"]
        for volume in spec["volumes"]:
            (self._folder / volume["name"]).mkdir(parents=True)
            if "configMap" in volume:
                source = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{volume['configMap']['name']}"
                config_map = self._plane.api.get(source)
                for key, text in config_map.get("data", {}).items():
                    (self._folder / volume["name"] / key).write_text(text)
                for key, data in config_map.get("binaryData", {}).items():
                    (self._folder / volume["name"] / key).write_bytes(base64.b64decode(data))
        with _ONE_AT_A_TIME:  # replicas would write the same kubeconfig
            account = self._plane.kubeconfig_for_account(NAMESPACE, spec["serviceAccountName"])
            kubeconfig = account.rename(self._folder / "kubeconfig")
        for container in spec["containers"]:
            command = self._command(container, kubeconfig)
            log_name = f"{name}-{self.pod['metadata']['uid'][:4]}-{container['name']}"
            self.processes[container["name"]] = self._plane.processes.start(log_name, command)

    def _command(self, container, kubeconfig):
        args = [self._on_loopback(arg) for arg in container["args"]]
        for mount in container.get("volumeMounts", []):
            inside = rf"(^|=){mount['mountPath']}(?=/|$)"
            args = [re.sub(inside, rf"\g<1>{self._folder / mount['name']}", arg) for arg in args]
        if container.get("command") != ["kube-scheduler"]:
            return [sys.executable, "-m", "plimsoll_cli", *args, f"--kubeconfig={kubeconfig}"]
        file = self._folder / "config" / "config.yaml"
        config = yaml.safe_load(self._on_loopback(file.read_text()))
        config["clientConnection"]["kubeconfig"] = str(kubeconfig)
        file.write_text(yaml.safe_dump(config))
        local = [
            "--bind-address=127.0.0.1",
            "--authentication-skip-lookup",
            f"--secure-port={self.port('https')}",
        ]
        local += [f"--{use}-kubeconfig={kubeconfig}" for use in ("authentication", "authorization")]
        return [self._plane.program("kube-scheduler"), *args, *local]

    def _on_loopback(self, text):
        text = text.replace("=0.0.0.0", "=127.0.0.1")
        return re.sub(r"(port=|127\.0\.0\.1:)(\d+)", lambda m: f"{m[1]}{self.port(m[2])}", text)

    def _follow(self):
        """Reports the pod's status until it ends or is deleted. Nothing is restarted: a crash shows."""
        self._report("Running")
        while not self.deleted.wait(0.2):
            codes = [process.exit_code for process in self.processes.values()]
            if any(code is not None for code in codes):
                self.ready = False
                return self._report("Succeeded" if set(codes) == {0} else "Failed")
            if not self.ready and all(map(self._passes_probe, self.pod["spec"]["containers"])):
                self.ready = True
                self._report("Running")
        return None

    def _passes_probe(self, container):
        if not (probe := container.get("readinessProbe", {}).get("httpGet")):
            return False
        try:
            url = f"{probe['scheme'].lower()}://127.0.0.1:{self.port(probe['port'])}{probe['path']}"
            _PROBER.open(url, timeout=5).close()
        except OSError:
            return False
        return True

    def _report(self, phase):
        ready = {"type": "Ready", "status": str(self.ready), "lastTransitionTime": timestamp()}
        status = {
            "phase": phase,
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [ready],
        }
        self._plane.api.patch(f"{self._path}/status", {"status": status})

    def _stop(self):
        self.ready = False
        hooks = [c.get("lifecycle", {}).get("preStop", {}) for c in self.pod["spec"]["containers"]]
        time.sleep(max(hook.get("sleep", {}).get("seconds", 0) for hook in hooks))
        for process in self.processes.values():
            process.stop(grace_s=self.pod["spec"]["terminationGracePeriodSeconds"])
        only_this = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod["metadata"]["uid"]}}
        self._plane.api.request("DELETE", self._path, only_this)


_ONE_AT_A_TIME = threading.Lock()


class LocalPods:
    def __init__(self, plane, stopping):
        self._plane = plane
        self._pods = {}
        self._numbers = itertools.count(1)
        Mirror(plane.api, PODS, stopping, self._notice)

    def newest_first(self):
        return list(self._pods.values())[::-1]

    def _notice(self, pod):
        uid = pod["metadata"]["uid"]
        if uid not in self._pods and pod["spec"].get("nodeName"):
            self._pods[uid] = LocalPod(self._plane, pod, f"10.244.0.{next(self._numbers)}")
            threading.Thread(target=self._pods[uid].live, daemon=True).start()
        if uid in self._pods and pod["metadata"].get("deletionTimestamp"):
            self._pods[uid].deleted.set()
