"""From a list of readings to a regular grid, with nothing merged or filled by guess."""
