"""From a table's cells to readings."""
