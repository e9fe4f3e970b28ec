import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter, UninitializedParameter


class DiffusionLinear(Module):
    """The parameters of a diffusion convolution: a bias, and a map for each of ``2K + 1`` terms.

    ``weight`` has shape ``[2K + 1, out_channels, in_channels]``, in the order ``x``, the forward
    terms, the backward terms. A size of -1 is set later, by :meth:`materialize`.
    """

    def __init__(self, in_channels: int, out_channels: int, K: int, bias: float | None = 0) -> None:
        super().__init__()
        self.K, self.initial_bias = K, bias
        self.weight: Any = UninitializedParameter()
        self.bias: Any = None
        if bias is not None:
            self.bias = (
                UninitializedParameter()
                if out_channels < 0
                else Parameter(torch.empty(out_channels))
            )
        if min(in_channels, out_channels) >= 0:
            self.materialize(in_channels, out_channels)

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.weight, UninitializedParameter)

    def materialize(self, in_channels: int, out_channels: int) -> None:
        if self.is_lazy:
            with torch.inference_mode(False):
                self.weight.materialize((2 * self.K + 1, out_channels, in_channels))
                if isinstance(self.bias, UninitializedParameter):
                    self.bias.materialize((out_channels,))
                self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.is_lazy:
            return
        terms, outputs, inputs = self.weight.shape
        torch.nn.init.normal_(self.weight, std=math.sqrt(2 / (terms * inputs + outputs)))
        if self.initial_bias is not None:
            torch.nn.init.constant_(self.bias, self.initial_bias)

    def after_diffusion(self) -> tuple[Tensor, Tensor | None]:
        """The weight ``[out, (2K + 1) * in]`` and bias for the output of :func:`expand`."""
        return self.weight.transpose(0, 1).flatten(1), self.bias

    def before_diffusion(self) -> tuple[Tensor, Tensor | None]:
        """The weight ``[(2K + 1) * out, in]`` and bias for the input of :func:`contract`."""
        weight = self.weight.flatten(0, 1)
        if self.bias is None:
            return weight, None
        return weight, torch.nn.functional.pad(self.bias, (0, len(weight) - len(self.bias)))

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        # A parameter that has no size yet cannot be detached.
        super()._save_to_state_dict(destination, prefix, keep_vars or self.is_lazy)

    def _load_from_state_dict(self, state: Any, prefix: str, *args: Any) -> None:
        weight = state.get(prefix + "weight")
        if isinstance(weight, UninitializedParameter):
            return
        if weight is not None:
            self.materialize(weight.size(2), weight.size(1))
        super()._load_from_state_dict(state, prefix, *args)
