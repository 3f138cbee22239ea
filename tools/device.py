"""Selects the torch device for the demo, the tests and the benchmarks."""

import torch


def get_default_device() -> str:
    """Return the type of the available accelerator, such as `cuda` or `mps`, or else `cpu`."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"
