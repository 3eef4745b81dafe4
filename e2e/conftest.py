import pytest

from e2e.clusters.cluster import SetupError
from e2e.clusters.kind import check_requirements
from plimsoll_sandbox.binaries import DEFAULT_VERSION
from tests.conftest import shared  # noqa: F401 (a fixture; the import also seeds hypothesis)


def pytest_addoption(parser):
    parser.addoption(
        "--cluster", choices=["sandbox", "node", "kind"], default="sandbox", help="where e2e/install runs"
    )
    parser.addoption("--kubernetes", default=DEFAULT_VERSION, help="the cluster's minor version")


def pytest_configure(config):
    if (where := config.getoption("--cluster")) != "sandbox":
        try:
            check_requirements(config.getoption("--kubernetes"), packaged=where == "node")
        except SetupError as error:
            raise pytest.UsageError(str(error)) from None


@pytest.fixture(scope="session")
def kubernetes_version(request):
    return request.config.getoption("--kubernetes")
