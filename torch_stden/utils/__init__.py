from .errors import InputError
from .graph import Graph
from .hodge import HodgeDecomposition, gradient_share, hodge_decomposition
from .sparse import SparseOperator, sparse_operator, spmm
from .supports import Supports, random_walk_weights

__all__ = [
    "Graph",
    "HodgeDecomposition",
    "InputError",
    "SparseOperator",
    "Supports",
    "gradient_share",
    "hodge_decomposition",
    "random_walk_weights",
    "sparse_operator",
    "spmm",
]
