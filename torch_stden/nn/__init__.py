from .blocks import BlockGNN, SupervisedHead, UnsupervisedHead
from .conv.diffusion_conv import DiffusionConv
from .conv.flow_completion import FlowCompletion
from .models.conductance_decoder import ConductanceDecoder
from .models.deviation_encoder import DeviationEncoder
from .models.gradient_decoder import GradientDecoder
from .models.gru_encoder import GRUEncoder
from .models.results import Decoding, Encoding, Forecast
from .models.stden import STDEN
from .ode.graph_ode import GraphODE, Solution
from .ode.ode_func import ODEFunc
from .ode.solvers import SolverError

__all__ = [
    "STDEN",
    "BlockGNN",
    "ConductanceDecoder",
    "Decoding",
    "DeviationEncoder",
    "DiffusionConv",
    "Encoding",
    "FlowCompletion",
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
