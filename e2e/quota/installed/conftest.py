"""One cluster and one operator, with the chart's roles, policies and webhooks, for all of these tests."""

import contextlib
import functools

import pytest

from e2e.quota.helpers import Pool, Team, eventually, refusal
from plimsoll_sandbox import manifests
from plimsoll_sandbox.sandbox import Sandbox

VALUES = {"placement": {"enabled": False}}


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory, kubernetes_version):
    with Sandbox(tmp_path_factory.mktemp("quota"), version=kubernetes_version, values=VALUES) as sandbox:
        for number in range(3):
            sandbox.api.create(manifests.node(f"worker-{number}", cpu="200", memory="1Ti"))
        yield sandbox


@pytest.fixture(scope="package")
def operator(sandbox):
    operator = sandbox.start_operator()
    sandbox.send_webhooks_to(operator)
    outsider = Team(sandbox.api)
    manifest = outsider.manifest({"pods": "many"})
    eventually(lambda: refusal(lambda: sandbox.api.create(manifest, dryRun="All")), bool)
    yield operator
    assert "Traceback" not in operator.process.log.read_text()


@pytest.fixture
def api(sandbox):
    return sandbox.api


@pytest.fixture
def new_pool(api, operator):
    return functools.partial(Pool, api)


@pytest.fixture
def stopped(operator):
    """A context in which the operator and its webhooks are down."""

    @contextlib.contextmanager
    def context():
        operator.process.stop(grace_s=30)
        try:
            yield
        finally:
            operator.process.start()
            operator.wait_until_ready()

    return context
