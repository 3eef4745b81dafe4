import shutil

import pytest
from prometheus_client import CollectorRegistry

from plimsoll_operator.quota.models import ReloadingModel
from plimsoll_operator.quota.status.metrics import Metrics
from plimsoll_policy.models.files import shipped_path


@pytest.mark.parametrize(("kind", "replaced"), [("quota", True), ("placement", False), (None, False)])
def test_a_swapped_link_replaces_the_model_only_with_a_good_one(tmp_path, kind, replaced):
    link, new = tmp_path / "quota.safetensors", tmp_path / "new"
    link.symlink_to(shipped_path("quota"))
    model = ReloadingModel(link, Metrics(CollectorRegistry()).model_reloads)
    first = model.current
    if kind:
        shutil.copy(shipped_path(kind), new)
    link.unlink()
    link.symlink_to(new)

    model.reload()

    assert (model.current is not first) == replaced
