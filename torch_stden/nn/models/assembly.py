"""The settings of the two built-in models, and the parts that follow from them."""

from typing import Any

from torch.nn import Module

from ...errors import InputError
from ..ode.graph_ode import GraphODE
from ..ode.ode_func import ODEFunc
from .conductance_decoder import ConductanceDecoder
from .deviation_encoder import DeviationEncoder
from .gradient_decoder import GradientDecoder
from .gru_encoder import GRUEncoder

_FIRST_STEP = 0.25
_SHARED: dict[str, Any] = {
    "input_dim": 1,
    "output_dim": 1,
    "num_edges": None,
    "edge_dim": 0,
    "covariate_dim": 0,
    "context_dim": 0,
    "filter_type": "default",
    "gen_layers": 1,
    "rtol": 1e-5,
    "atol": 1e-5,
    "adjoint": False,
    "max_nfe": 10_000,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        **_SHARED,
        "latent_dim": 16,
        "hidden_dim": 64,
        "embedding_dropout": 0.3,
        "adaptive": True,
        "gen_dim": 16,
        "gcn_step": 2,
        "n_traj_samples": 1,
        "ode_method": "euler",
        "step_size": 0.5,
    },
    "published": {
        **_SHARED,
        "latent_dim": 4,
        "rnn_units": 64,
        "gen_dim": 64,
        "gcn_step": 2,
        "n_traj_samples": 3,
        "ode_method": "dopri5",
        "step_size": None,
    },
}


def settings(preset: str, history: int, horizon: int, options: dict[str, Any]) -> dict[str, Any]:
    """The preset's settings with ``options`` applied, as plain Python values."""
    if preset not in PRESETS:
        raise InputError(f"'preset' must be one of {list(PRESETS)} (got {preset!r})")
    unknown = sorted(set(options) - set(PRESETS[preset]))
    if unknown:
        raise InputError(
            f"the {preset} model has no setting {unknown[0]!r}; it has {sorted(PRESETS[preset])}"
        )
    merged = {
        "preset": preset,
        "history": history,
        "horizon": horizon,
        **PRESETS[preset],
        **options,
    }
    # NumPy scalars would break weights_only loading.
    merged = {key: v.item() if hasattr(v, "item") else v for key, v in merged.items()}
    for key in ("history", "horizon", "input_dim", "output_dim", "latent_dim", "n_traj_samples"):
        if not isinstance(merged[key], int) or merged[key] < 1:
            raise InputError(f"'{key}' must be a positive whole number (got {merged[key]!r})")
    if preset == "default" and merged["output_dim"] > merged["input_dim"]:
        raise InputError("the forecast channels are the first of the input; raise 'input_dim'")
    return merged


def _pick(config: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: config[name] for name in names.split()}


def make_ode(config: dict[str, Any], func: Module | None) -> GraphODE:
    # A rate that ends in a tanh is bounded, so a first step that is too long is only rejected.
    first_step = _FIRST_STEP if func is None and config["filter_type"] != "continuity" else None
    if func is None:
        func = ODEFunc(
            config["latent_dim"], **_pick(config, "gen_dim gen_layers gcn_step filter_type")
        )
    step_size = 1 / config["horizon"] if config["step_size"] is None else config["step_size"]
    limits = _pick(config, "rtol atol adjoint max_nfe")
    return GraphODE(
        func, config["ode_method"], step_size=step_size, first_training_step=first_step, **limits
    )


def make_encoder(config: dict[str, Any], drive_dim: int) -> Module:
    if config["preset"] == "published":
        return GRUEncoder(**_pick(config, "input_dim latent_dim rnn_units"), drive_dim=drive_dim)
    sizes = "history horizon input_dim latent_dim hidden_dim embedding_dropout adaptive"
    inputs = "num_edges edge_dim covariate_dim context_dim"
    return DeviationEncoder(**_pick(config, f"{sizes} {inputs}"), drive_dim=drive_dim)


def make_decoder(config: dict[str, Any]) -> Module:
    if config["preset"] == "published":
        return GradientDecoder(config["output_dim"])
    return ConductanceDecoder(
        **_pick(config, "history horizon output_dim latent_dim hidden_dim context_dim adaptive")
    )
