from .graph_gradient import GraphGradient
from .random_walk_supports import RandomWalkSupports
from .sensors_to_edges import SensorsToEdges

__all__ = ["GraphGradient", "RandomWalkSupports", "SensorsToEdges"]
