"""A graph from a table of links: its ids, attributes and shapes."""
