"""The mathematics on graphs: gradient, supports, sparse products, Hodge decomposition."""
