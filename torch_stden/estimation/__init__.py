"""Flows on the links that have no counter."""

from .estimator import FlowEstimator
from .table import estimate_flows

__all__ = ["FlowEstimator", "estimate_flows"]
