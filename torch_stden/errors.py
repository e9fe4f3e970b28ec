class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""
