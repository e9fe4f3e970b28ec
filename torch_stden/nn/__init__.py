from .blocks import BlockGNN, SupervisedHead, UnsupervisedHead
from .conductance_decoder import ConductanceDecoder
from .deviation_encoder import DeviationEncoder
from .diffusion_conv import DiffusionConv
from .gradient_decoder import GradientDecoder
from .graph_ode import GraphODE, Solution, SolverError
from .gru_encoder import GRUEncoder
from .ode_func import ODEFunc
from .results import Decoding, Encoding, Forecast
from .stden import STDEN

__all__ = [
    "STDEN",
    "BlockGNN",
    "ConductanceDecoder",
    "Decoding",
    "DeviationEncoder",
    "DiffusionConv",
    "Encoding",
    "Forecast",
    "GRUEncoder",
    "GradientDecoder",
    "GraphODE",
    "ODEFunc",
    "Solution",
    "SolverError",
    "SupervisedHead",
    "UnsupervisedHead",
]
