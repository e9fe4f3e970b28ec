"""Diffusion convolutions."""
