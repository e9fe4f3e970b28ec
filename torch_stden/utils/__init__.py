"""Public helpers, re-exported from where they are defined."""

from ..errors import InputError
from ..ops.gradient import net_inflow
from ..ops.hodge import HodgeDecomposition, gradient_share, hodge_decomposition
from ..ops.operators import GraphOperators
from ..ops.sparse import SparseOperator, spmm
from ..ops.supports import Supports, random_walk_weights

__all__ = [
    "GraphOperators",
    "HodgeDecomposition",
    "InputError",
    "SparseOperator",
    "Supports",
    "gradient_share",
    "hodge_decomposition",
    "net_inflow",
    "random_walk_weights",
    "spmm",
]
