from .block_gnn import BlockGNN
from .convolutions import CONVOLUTIONS, ConvSpec
from .heads import HeadOutput, SupervisedHead, UnsupervisedHead

__all__ = [
    "CONVOLUTIONS",
    "BlockGNN",
    "ConvSpec",
    "HeadOutput",
    "SupervisedHead",
    "UnsupervisedHead",
]
