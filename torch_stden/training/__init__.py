"""Recipes, and the Lightning module that follows them."""

from typing import TYPE_CHECKING, Any

from ..evaluation.summary import summarize
from .recipe import PublishedRecipe, Recipe

if TYPE_CHECKING:
    from ..evaluation.metrics import ForecastErrors

__all__ = ["ForecastErrors", "PublishedRecipe", "Recipe", "summarize"]


def __getattr__(name: str) -> Any:
    # torchmetrics takes a second to import, which a forecasting job should not pay.
    if name == "ForecastErrors":
        from ..evaluation.metrics import ForecastErrors

        return ForecastErrors
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
