"""What the placement benchmarks share."""

from functools import cache
from pathlib import Path

from plimsoll_traces import PlacementTrace
from plimsoll_traces.composing import PlacementRecipe, compose_placement, read_usage_series

LIKE_THE_BENCHMARK = {  # source, load, request
    "bitbrains-busy": ("bitbrains", 0.55, 1.0),
    "bitbrains-padded": ("bitbrains", 0.45, 1.3),
    "google-busy": ("google", 0.55, 1.0),
    "google-dense": ("google", 0.66, 0.85),
}
_series = cache(read_usage_series)


def composed(data: Path, like: str, seed: int, **changes: object) -> PlacementTrace:
    """A trace with a benchmark's recipe, by default from the workloads that training never saw."""
    source, load, request = LIKE_THE_BENCHMARK[like]
    recipe = {"seed": seed, "load": load, "request": request, "split": "held-out"} | changes
    return compose_placement(PlacementRecipe(**recipe), _series(data / f"sources/usage-{source}.parquet"))
