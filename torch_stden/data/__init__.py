from .block import Block
from .dataset import FlowDataset
from .flow_data import FlowData, StaticBatch
from .network import Network
from .profile import Profile
from .scaler import Scaler

__all__ = ["Block", "FlowData", "FlowDataset", "Network", "Profile", "Scaler", "StaticBatch"]
