"""Forecasts in real units, and their scores beside the baselines."""
