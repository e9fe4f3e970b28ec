"""Neighbourhood dataflows, after Euler 2.0."""
