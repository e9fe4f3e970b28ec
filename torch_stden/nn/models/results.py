from typing import NamedTuple

from torch import Tensor

QUANTILES = (0.05, 0.95)


class Encoding(NamedTuple):
    """What an encoder returns. A plain tensor stands for ``Encoding(mean)``.

    Args:
        mean: The initial potentials, ``[B, N, Z]``.
        std: Their standard deviation, for a model that samples trajectories.
        drive: An input to the ODE that is constant during a solve, ``[B, N, drive_dim]``.
        edge_state: Anything for a decoder, which finds it in its argument ``encoding``.
    """

    mean: Tensor
    std: Tensor | None = None
    drive: Tensor | None = None
    edge_state: object = None


class Decoding(NamedTuple):
    """What a decoder returns. A plain tensor stands for ``Decoding(flow)``.

    Args:
        flow: The forecast, ``[..., E, steps, F]``.
        widths: The distances down to the 5% and up to the 95% quantile, ``[2, *flow.shape]``.
    """

    flow: Tensor
    widths: Tensor | None = None


class Forecast(NamedTuple):
    """The result of :meth:`STDEN.forecast`. A static batch adds ``B`` before ``E`` and ``N``.

    Args:
        mean: The point forecast, ``[E, steps, F]``.
        quantiles: The 5% and 95% quantiles, ``[2, E, steps, F]``, from the decoder or else from
            the samples; ``None`` without either.
        samples: ``[num_samples, E, steps, F]``, if any were asked for.
        potential: ``[N, steps, Z]``, averaged over sampled trajectories.
        trajectories: Each sampled potential, ``[num_samples, N, steps, Z]``.
        inflow: The forecast flow into each node minus that out of it, ``[N, steps, F]``.
        nfe: The solver's number of function evaluations.
        seconds: The solver's time.
    """

    mean: Tensor
    quantiles: Tensor | None
    samples: Tensor | None
    potential: Tensor
    trajectories: Tensor | None
    inflow: Tensor
    nfe: int
    seconds: float
