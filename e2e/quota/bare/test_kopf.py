import asyncio
import signal
from types import SimpleNamespace
from unittest.mock import Mock

from e2e.quota.bare.relay import Relay
from plimsoll_operator import embedding


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def watchers():
    return sum(task.get_name().startswith("watcher for") for task in asyncio.all_tasks())


async def test_kopf_starts_again_after_a_refusal_and_leaves_nothing_behind(
    plane, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(embedding, "RENEW_SECONDS", 1)
    follower = SimpleNamespace(listed=asyncio.Event(), pool_changed=Mock(), request_changed=Mock())
    follower.listed.set()
    bystander = asyncio.create_task(asyncio.Event().wait())
    tasks, on_term = asyncio.all_tasks(), signal.getsignal(signal.SIGTERM)
    with Relay(plane, tmp_path / "kubeconfig") as relay:
        relay.cut_watches()
        running = asyncio.create_task(embedding.run_kopf(follower, relay.kubeconfig))
        await until(lambda: "Cannot follow QuotaPools" in caplog.text)
        relay.mend_watches()
        failed_at = follower.streamed_at
        await until(lambda: follower.streamed_at > failed_at and watchers() == 2)
        assert signal.getsignal(signal.SIGTERM) == on_term
        running.cancel()
        await until(lambda: asyncio.all_tasks() == tasks)
    assert bystander.cancel()
