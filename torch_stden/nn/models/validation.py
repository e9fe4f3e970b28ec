"""Checks that a ``Data`` has the form that a model needs."""

from typing import Any

from torch import Tensor
from torch_geometric.data import Data

from ...errors import InputError
from ...ops.checks import may_read


def check_series(data: Data, edges: int, observed: int, input_dim: int) -> None:
    """Checks the layout of ``edge_flow``, whatever its number of steps."""
    flow = data.edge_flow
    fits = flow.dim() in (3, 4) and flow.size(-3) in (edges, observed)
    if fits and flow.size(-1) == input_dim and flow.size(-2) > 0:
        return
    hint = ""
    if flow.dim() == 3 and flow.size(-1) == edges * input_dim:
        hint = (
            ". For the layout [T, B, E*F], use "
            f"x.reshape(T, B, {edges}, {input_dim}).permute(1, 2, 0, 3)"
        )
    elif flow.dim() >= 3 and flow.size(-2) == edges and not fits:
        hint = ". Time seems to come first; use edge_flow.transpose(-3, -2)"
    elif flow.dim() == 2 and len(flow) == edges:
        hint = ". For one channel, use edge_flow.unsqueeze(-1)"
    elif not fits:
        hint = ". If a transform added or removed edges, the flows must change with them"
    raise InputError(
        f"'edge_flow' must have shape [{edges}, steps, {input_dim}] (edges, steps, channels), or "
        f"that with a leading batch size (got {list(flow.shape)}){hint}"
    )


def check_finite(key: str, values: Tensor) -> None:
    # A finite sum, the usual case, settles it in one pass.
    if (
        values.is_floating_point()
        and may_read(values)
        and not values.detach().nansum().isfinite()
        and values.isinf().any()
    ):
        raise InputError(f"'{key}' holds an infinite value; write NaN for a missing one")


def require(data: Data, key: str, trailing: tuple[int, ...], reason: str) -> Any:
    """Returns ``data[key]``, which must be there and end in the sizes ``trailing``."""
    if key not in data:
        raise InputError(f"'{key}' is required, as the model has {reason}")
    shape = data[key].shape
    if trailing and shape[-len(trailing) :] != trailing:
        raise InputError(
            f"'{key}' must end in the sizes {list(trailing)}, as the model has {reason} "
            f"(got {list(shape[-len(trailing) :])})"
        )
    return data[key]
