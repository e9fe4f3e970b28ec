"""Fast forms of dense operations."""
