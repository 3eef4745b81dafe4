"""Makes traces from measured series, or from none. Only the shapes over time are measured."""

from plimsoll_traces.composing.estate import EstateRecipe, compose_estate
from plimsoll_traces.composing.placement import PlacementRecipe, compose_placement
from plimsoll_traces.composing.quota import QuotaRecipe, compose_quota
from plimsoll_traces.composing.series import Series, Split, read_demand_series, read_usage_series

__all__ = [
    "EstateRecipe",
    "PlacementRecipe",
    "QuotaRecipe",
    "Series",
    "Split",
    "compose_estate",
    "compose_placement",
    "compose_quota",
    "read_demand_series",
    "read_usage_series",
]
