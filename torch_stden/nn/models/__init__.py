"""STDEN and its parts."""
