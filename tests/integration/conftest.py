import logging

import pytest
import torch

from tools import host

host.load_comfyui()
# The tolerances assume float32 convolutions, and bitwise comparisons assume deterministic ones.
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.deterministic = True


@pytest.fixture(autouse=True)
def enable_inference_mode():
    """As in the server's executor."""
    with torch.inference_mode():
        yield


@pytest.fixture
def get_reports(caplog):
    """A function that returns the TAG lines logged so far."""
    caplog.set_level(logging.INFO)
    return lambda: [line for line in caplog.messages if line.startswith("TAG ")]
