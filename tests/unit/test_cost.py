"""Synchronization, device placement and accuracy of the rules. Needs only torch and pytest."""

import pytest
import torch

from benchmarks.speed.core_rules import BASELINES, LATENT_SHAPES, bind_rules
from support import paper

parametrize_rules = pytest.mark.parametrize("rule", BASELINES)
parametrize_batch_sizes = pytest.mark.parametrize("batch_size", [1, 3])
parametrize_masks = pytest.mark.parametrize("masked", [False, True])


def bind_random_inputs(device, batch_size, masked):
    x, d, c, u, mask = torch.rand(5, batch_size, 4, 64, 64, device=device)
    return bind_rules(x, d, c, u, mask if masked else None)


@parametrize_rules
@parametrize_batch_sizes
@parametrize_masks
def test_no_host_read_or_device_transfer(rule, batch_size, masked):
    """A meta tensor has no values, so reading one raises, as does mixing it with a tensor made on the CPU."""
    assert bind_random_inputs("meta", batch_size, masked)[rule]().is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@parametrize_rules
@parametrize_batch_sizes
@parametrize_masks
def test_never_synchronizes_with_the_gpu(rule, batch_size, masked):
    run = bind_random_inputs("cuda", batch_size, masked)[rule]
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert run().is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_accuracy_at_ten_times_video_size(device):
    generator = torch.Generator().manual_seed(0)
    x, noise = torch.randn(2, *LATENT_SHAPES["Wan2.2 x10"], generator=generator).to(device)
    d = x + noise
    paper.assert_matches(bind_rules(x, d, d, d, None)["step"](), paper.apply_step_rule(x, d, 1.1), d, 1e-5)
