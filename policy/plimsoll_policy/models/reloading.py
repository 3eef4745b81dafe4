"""The model in use, reloaded when its file changes."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

logger = logging.getLogger(__name__)

Model = TypeVar("Model")
CHECK_SECONDS = 1.0


class ReloadingModel(Generic[Model]):
    """A bad file stops a service from starting. Later, it leaves the last good model in use."""

    def __init__(self, path: Path | None, load: Callable[[Path | None], Model]) -> None:
        self._path, self._load = path, load
        self._tried = path and _stamp(path)
        self.current = load(path)

    async def run(self, *, loaded: Callable[[], object], refused: Callable[[], object]) -> None:
        while self._path:
            await asyncio.sleep(CHECK_SECONDS)
            if (found := await asyncio.to_thread(_stamp, self._path)) == self._tried:
                continue
            self._tried = found
            try:
                self.current = await asyncio.to_thread(self._load, self._path)
            except Exception as error:  # no file may take a serving model away
                logger.error("Keeping the last good model: %s", error)
                refused()
            else:
                logger.info("Loaded the model %s", self._path)
                loaded()


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """Follows links, because the kubelet updates a ConfigMap by turning one."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
