"""Training, scoring and forecasting in the user's own units, ids and times."""

from .forecaster import Forecaster

__all__ = ["Forecaster"]
