import asyncio
from pathlib import Path

import pytest
import yaml

from plimsoll_kube.api.client import Json, connect
from plimsoll_kube.api.errors import ConflictError, ForbiddenError, NotFoundError
from plimsoll_kube.api.watching import Watch
from tests.kube.fake_api import until


def config_map(namespace, name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}}


@pytest.fixture
def reader(sandbox, namespace, tmp_path):
    """A kubeconfig that names a token file, and a function that voids the token and writes a new one."""
    account = {"kind": "ServiceAccount", "name": "reader", "namespace": namespace}
    named = {"namespace": namespace, "name": "reader"}
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": named}
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]
    sandbox.api.create(rbac | {"kind": "Role", "rules": rules})
    role = {"kind": "Role", "name": "reader"}
    sandbox.api.create(rbac | {"kind": "RoleBinding", "roleRef": role, "subjects": [account]})

    def issue():
        manifest = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named}
        if sandbox.api.find(sandbox.api.path_of(manifest)):
            sandbox.api.delete(sandbox.api.path_of(manifest))
        sandbox.api.create(manifest)
        (tmp_path / "token").write_text(sandbox.plane.token_for(namespace, "reader") + "\n")

    issue()
    config = yaml.safe_load(sandbox.plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": "token"}
    Path(tmp_path, "kubeconfig").write_text(yaml.safe_dump(config))
    return tmp_path / "kubeconfig", issue


async def test_refusals_come_as_errors_of_their_own_kind(sandbox, namespace, reader):
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    async with connect(sandbox.plane.kubeconfig) as admin, connect(reader[0]) as limited:
        first = await admin.create(path, config_map(namespace, "one"))
        await admin.patch(f"{path}/one", {"data": {"a": "b"}})
        with pytest.raises(ConflictError):
            await admin.replace(f"{path}/one", first)
        with pytest.raises(ForbiddenError, match="cannot delete"):
            await limited.delete(f"{path}/one")
        await admin.delete(f"{path}/one")
        with pytest.raises(NotFoundError):
            await admin.get(f"{path}/one")


async def test_a_watch_survives_a_restart_a_rotated_token_and_a_410(sandbox, namespace, reader):
    kubeconfig, rotate_token = reader
    path, view = f"/api/v1/namespaces/{namespace}/configmaps", {}
    for name in ("kept", "lost"):
        sandbox.api.create(config_map(namespace, name))
    async with connect(kubeconfig) as client:
        watch = Watch(client, path, Json, changed=view.__setitem__, gone=view.pop, params={"limit": "1"})
        running = asyncio.create_task(watch.run())
        await until(lambda: len(view) == 2 and watch.synced.is_set())
        running.cancel()  # so that the deletion falls in the gap
        sandbox.api.delete(f"{path}/lost")
        rotate_token()
        sandbox.plane.api_server.stop()
        running = asyncio.create_task(watch.run())
        await until(lambda: watch.breaks["lost"])
        await asyncio.to_thread(sandbox.plane.restart_api_server)

        await until(lambda: set(view) == {f"{namespace}/kept"}, timeout_s=60)
        sandbox.api.create(config_map(namespace, "new"))
        await until(lambda: f"{namespace}/new" in view)
        running.cancel()
    assert watch.breaks["expired"]
