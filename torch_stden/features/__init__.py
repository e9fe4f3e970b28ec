"""What a window holds besides its readings."""
