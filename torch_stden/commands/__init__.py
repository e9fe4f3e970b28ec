"""What each `stden` command does: a module per command, each with a ``main``."""
