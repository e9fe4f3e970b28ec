import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("STDEN_DATA")
    if not folder:
        pytest.skip("set STDEN_DATA to the folder with the real data sets")
    return Path(folder).resolve()
