import itertools

import pytest

from plimsoll_sandbox.sandbox import Sandbox

_numbers = itertools.count()


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, kubernetes_version):
    with Sandbox(tmp_path_factory.mktemp("sandbox"), version=kubernetes_version) as sandbox:
        yield sandbox


@pytest.fixture
def name(sandbox):
    """Of a new namespace, and free for a node."""
    name = f"case-{next(_numbers)}"
    sandbox.api.create_namespace(name)
    return name
