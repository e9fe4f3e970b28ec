"""Timestamps, zones and the regular grid of steps."""
