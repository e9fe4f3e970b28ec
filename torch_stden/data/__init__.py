from ..features.profile import Profile
from ..features.scaler import Scaler
from .block import Block
from .dataset import FlowDataset
from .flow_data import FlowData, StaticBatch
from .network import Network

__all__ = ["Block", "FlowData", "FlowDataset", "Network", "Profile", "Scaler", "StaticBatch"]
