import asyncio
from dataclasses import replace

import pytest

from plimsoll_policy.models import reloading
from plimsoll_policy.models.files import read_model, shipped_path, write_model
from plimsoll_policy.placement import load_model
from tests.extender.rig import Rig, pod
from tests.kube.fake_api import until

GOOD = read_model(shipped_path("placement"), "placement")
UNFIT = {
    "corrupt": lambda path: path.write_bytes(shipped_path("placement").read_bytes()[:-100]),
    "other features": lambda path: write_model(path, replace(GOOD, features={"actor": ["age"]})),
    "a quota model": lambda path: write_model(path, replace(GOOD, kind="quota")),
    "stability certificate": lambda path: write_model(
        path, replace(GOOD, tensors=GOOD.tensors | {"lpv.K": GOOD.tensors["lpv.K"] + 50})
    ),
    "No such file": lambda path: None,
}


def named(name):
    return lambda path: write_model(path, replace(GOOD, recipe={"name": name}))


@pytest.mark.parametrize("reason", UNFIT)
async def test_an_unfit_model_is_refused_with_the_reason_and_a_later_good_one_is_used(
    tmp_path, monkeypatch, caplog, reason
):
    def publish(version, write):
        """As the kubelet updates a ConfigMap: by turning a link."""
        write(tmp_path / version)
        (tmp_path / "next").symlink_to(version)
        (tmp_path / "next").replace(tmp_path / "model")

    monkeypatch.setattr(reloading, "CHECK_SECONDS", 0.005)
    rig = Rig(2)
    rig.bind(pod("8"), "n0")
    publish("0", named("at the start"))
    task = asyncio.create_task(rig.scorer.follow(reloading.ReloadingModel(tmp_path / "model", load_model)))
    publish("1", named("first"))
    await until(lambda: rig.scorer.placer.model.recipe == {"name": "first"})

    publish("2", UNFIT[reason])
    await until(lambda: rig.metric("model_refused"))
    assert reason in caplog.text
    assert rig.scorer.placer.model.recipe == {"name": "first"}

    publish("3", named("second"))
    await until(lambda: not rig.metric("model_refused"))
    task.cancel()
    assert rig.scorer.placer.model.recipe == {"name": "second"}
    assert await asyncio.to_thread(rig.ranked, pod()) == ["n1", "n0"]  # the ledger was kept
