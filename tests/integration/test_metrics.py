"""The report's `changes`, against the predictions that a sampler receives with and without the node."""

from itertools import pairwise

import comfy.samplers
import pytest
import torch

from comfyui_tag.nodes import attach
from comfyui_tag.nodes.reports.summary import summarize_runs
from support import gaussian, paper
from support.graphs import CFG_VARIANTS, NODE_VARIANTS, STEP_VARIANTS, Graph, create_noise

SETTINGS = [
    *((node_variant, {}) for node_variant in NODE_VARIANTS),
    *((node_variant, {"radial": 0.95}) for node_variant in STEP_VARIANTS),
    *((node_variant, {"scaling": "fixed"}) for node_variant in CFG_VARIANTS),
]


@pytest.fixture
def messages(monkeypatch):
    """The `tag.report` message of each run. Without a server, only its text is delivered."""
    collected = []
    monkeypatch.setattr(
        attach, "submit_run", lambda rule, result: collected.append(summarize_runs(rule, [result]).create_message())
    )
    return collected


def create_recording_sampler(calls):
    """Return an Euler SAMPLER that appends each call's latent and prediction to `calls`."""

    def sample(model, x, sigmas, extra_args, **_):
        for sigma, next_sigma in pairwise(sigmas):
            denoised = model(x, sigma.expand(len(x)), **extra_args)
            calls.append((x, denoised))
            x = denoised + (x - denoised) * next_sigma / sigma
        return x

    return comfy.samplers.KSAMPLER(sample)


def predict_at_latents(graph, latents):
    """Return the predictions of `graph` at one given latent for each step."""
    predictions = []

    def sample(model, x, sigmas, extra_args, **_):
        for latent, sigma in zip(latents, sigmas[:-1], strict=True):
            predictions.append(model(latent, sigma.expand(len(x)), **extra_args))
        return x

    graph.replace(sampler=comfy.samplers.KSAMPLER(sample)).run()
    return predictions


@pytest.mark.parametrize(("node_variant", "inputs"), SETTINGS)
@pytest.mark.parametrize(
    ("model_type", "batch_size", "size", "is_masked"),
    [("EPS", 1, 8, False), ("FLOW", 2, 64, False), ("EPS", 2, 64, True), ("FLOW", 1, 160, False)],
)
def test_change_is_the_correction_over_the_update(
    node_variant, inputs, model_type, batch_size, size, is_masked, messages
):
    latent = {"samples": torch.zeros(batch_size, 4, size, size)}
    mask = (create_noise(1, 1, size, size) > 2).float() if is_masked else torch.ones(())
    if is_masked:
        latent["noise_mask"] = mask
    calls = []
    graph = Graph(gaussian.create_model(model_type), create_recording_sampler(calls), latent)
    graph.add_tag(node_variant, **inputs).run()

    expected = []
    for (x, corrected), stock in zip(calls, predict_at_latents(graph, [x for x, _ in calls]), strict=True):
        correction, update = (paper.compute_inner_product(v, v, mask) for v in (corrected - stock, stock - x))
        expected.append((correction / update).sqrt().mean().item())
    assert any(expected)
    changes = [change or 0 for change in messages[0]["changes"]]
    assert changes == pytest.approx(expected, rel=0.04 if size > 128 else 1e-3)
