"""The ``stden`` command: ``app`` parses the arguments, and a module per command does the work."""
