from torch import Tensor
from torch.nn import Module

from ..kernels.linear import Linear


class MLP(Module):
    """Two linear maps around a ReLU."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Linear(inputs, hidden), Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu())

    def reset_parameters(self) -> None:
        self.first.reset_parameters()
        self.second.reset_parameters()
