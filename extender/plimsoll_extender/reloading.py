"""Takes a changed model file into use, unless it is unfit."""

import asyncio
import logging
from pathlib import Path

from plimsoll_extender.serving.metrics import Metrics
from plimsoll_extender.serving.scoring import Scorer
from plimsoll_policy.placement import load_model

logger = logging.getLogger(__name__)

CHECK_SECONDS = 1.0
Stamp = tuple[int, int, int] | None


def stamp(path: Path) -> Stamp:
    """Follows links, because the kubelet updates a ConfigMap by turning one."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


async def keep_model_current(path: Path, loaded: Stamp, scorer: Scorer, metrics: Metrics) -> None:
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        found = await asyncio.to_thread(stamp, path)
        if found == loaded:
            continue
        loaded = found
        try:
            scorer.use(await asyncio.to_thread(load_model, path))
        except Exception as error:  # no file may take a serving model away
            metrics.model_refused.set(1)
            logger.error("Keeping the last good model: %s", error)
        else:
            metrics.model_refused.set(0)
            logger.info("Loaded the model %s", path)
