import torch
from torch import Tensor

from .dense import linear


class Linear(torch.nn.Linear):
    """:class:`torch.nn.Linear` on the fastest product for many short rows."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)
