"""File formats that are not tables."""
