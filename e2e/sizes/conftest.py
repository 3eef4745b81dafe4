import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_sandbox.sandbox import Sandbox

VALUES = {"sizing": {"learnFor": "2s"}, "quota": {"enabled": False}}


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory, kubernetes_version):
    with Sandbox(tmp_path_factory.mktemp("sizes"), version=kubernetes_version, values=VALUES) as sandbox:
        yield sandbox


@pytest.fixture(scope="package")
def member(sandbox):
    """Makes a namespace, and the kubeconfig of someone who has a role there and nothing else."""

    def member(namespace, role="view"):
        sandbox.api.create_namespace(namespace)
        sandbox.api.create(
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "RoleBinding",
                "metadata": {"namespace": namespace, "name": role},
                "roleRef": {"kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "User", "name": namespace}],
            }
        )
        return sandbox.plane.kubeconfig_for_user(namespace)

    return member


def plimsoll(kubeconfig, *arguments):
    return CliRunner().invoke(app, [*arguments, f"--kubeconfig={kubeconfig}"])


SCALED_OBJECT_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "scaledobjects.keda.sh"},
    "spec": {
        "group": "keda.sh",
        "scope": "Namespaced",
        "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}


def scaled_object(name, *triggers, least=6):
    return {
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledObject",
        "metadata": {"name": name},
        "spec": {"scaleTargetRef": {"name": name}, "minReplicaCount": least, "triggers": list(triggers)},
    }
