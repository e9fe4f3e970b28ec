"""Public helpers, re-exported from where they are defined."""

from ..errors import InputError
from ..ops.graph import Graph
from ..ops.hodge import HodgeDecomposition, gradient_share, hodge_decomposition
from ..ops.sparse import SparseOperator, sparse_operator, spmm
from ..ops.supports import Supports, random_walk_weights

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
