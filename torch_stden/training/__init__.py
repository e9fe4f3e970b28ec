"""Training, scoring and forecasting in the user's own units, ids and times."""

from typing import TYPE_CHECKING, Any

from .forecaster import Forecaster
from .recipe import Recipe
from .summary import summarize

if TYPE_CHECKING:
    from .metrics import ForecastErrors

__all__ = ["ForecastErrors", "Forecaster", "Recipe", "summarize"]


def __getattr__(name: str) -> Any:
    # torchmetrics takes a second to import, which a forecasting job should not pay.
    if name == "ForecastErrors":
        from .metrics import ForecastErrors

        return ForecastErrors
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
