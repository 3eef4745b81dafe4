"""Runs kopf on the operator's own loop, and starts it again when it fails."""

import asyncio
import logging
import signal
import time
from pathlib import Path

import kopf

from plimsoll_operator.handlers import registry
from plimsoll_operator.quota.cache.follower import RENEW_SECONDS, Follower

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 0.5
_WATCHER = "watcher for"  # how kopf names the task of a watch


async def run_kopf(follower: Follower, kubeconfig: Path | None) -> None:
    """Runs until it is cancelled."""
    await follower.listed.wait()  # kopf looks for the CRDs only as it starts
    follower.streamed_at = time.monotonic()
    # kopf reports the first of its watchers to fail. A traceback for the second is no news.
    logging.getLogger("asyncio").addFilter(lambda record: _WATCHER not in record.getMessage())
    while True:
        try:
            await _run_once(kopf.Memo(follower=follower, kubeconfig=kubeconfig))
        except Exception as error:
            logger.warning("Cannot follow QuotaPools and QuotaRequests, and will retry: %r", error)
        await asyncio.sleep(_RESTART_SECONDS)


async def _run_once(memo: kopf.Memo) -> None:
    # Not kopf.operator(): on its way out it cancels every task of the loop, the webhooks' too.
    ours = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    roots = await kopf.spawn_tasks(registry=registry, memo=memo, clusterwide=True, standalone=True)
    for number, handler in ours.items():  # kopf has just taken them
        asyncio.get_running_loop().remove_signal_handler(number)
        signal.signal(number, handler)
    try:
        while True:
            ended, _ = await asyncio.wait(roots, timeout=RENEW_SECONDS / 2, return_when="FIRST_COMPLETED")
            if ended:
                await ended.pop()
                return
            memo.follower.streamed_at = time.monotonic()
    finally:
        # When one watcher fails, kopf leaves the other running. A watcher can also swallow a cancellation.
        while tasks := [t for t in asyncio.all_tasks() if t in roots or t.get_name().startswith(_WATCHER)]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.05)
        if "session" in memo:
            await memo.session.close()
