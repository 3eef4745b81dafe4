import gc
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The benchmark traces and their referee, which are kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the benchmark traces and the referee are not in ../shared")
    return folder


@pytest.fixture(scope="module", autouse=True)
def _let_go_of_services(request):
    """A service's tables are few objects and many bytes, so no collection comes for them by itself."""
    yield
    if request.path.parent.name in ("extender", "sizing"):
        gc.unfreeze()
        gc.collect()
