"""Durations as Kubernetes and Prometheus write them, such as `90s`, `1h30m` and `7d`."""

from functools import lru_cache

import durationpy


@lru_cache(maxsize=8192)
def duration_seconds(text: str) -> float:
    """Raises ValueError, with a message for the user."""
    try:
        if len(text) <= 64 and not text.startswith("-"):
            return float(durationpy.from_str(text).total_seconds())
    except durationpy.DurationError:
        pass
    raise ValueError(f"{text[:64]!r} is not a duration: write it like 30s, 5m, 1h30m or 7d")
