"""A reference for runs of the Gaussian model. It installs no hook: each prompt's prediction is in closed form."""

from itertools import pairwise

import comfy.samplers
import torch

from . import gaussian, paper
from .graphs import AUTO_VARIANTS, STEP_VARIANTS, STRENGTH


class StreamReference:
    """One stream of one run. A prompt of None has no prediction, so the guider's result replaces it."""

    def __init__(self, graph, node_variant, stream_index, prompts):
        self.is_flow = gaussian.is_flow(graph.model.get_model_object("model_sampling"))
        self.step_reference = graph.create_step_reference(node_variant) if node_variant in STEP_VARIANTS else None
        self.prompt_scale = 1 + 2 * stream_index  # As in `gaussian.Network.forward`.
        self.prompts = prompts
        self.residuals = None

    def compute_predictions(self, x, denoised, sigma, is_cache_hit):
        """Return the positive and negative predictions that `denoised` combines.

        On a hit, LazyCache returns `x` plus the last evaluation's `output - input`. CFG is an affine combination,
        so that is the CFG result of the two predictions, each extrapolated in the same way.
        """
        if is_cache_hit:
            expected_denoised, cond, uncond = (x + residual for residual in self.residuals)
            torch.testing.assert_close(denoised, expected_denoised, msg="the cache hit isn't x + (output - input)")
            return cond, uncond
        signal = 1 - sigma if self.is_flow else 1
        cond, uncond = (
            denoised
            if prompt is None
            else gaussian.compute_posterior_mean(x, signal, sigma, prompt * self.prompt_scale)
            for prompt in self.prompts
        )
        self.residuals = [prediction - x for prediction in (denoised, cond, uncond)]
        return cond, uncond

    def amplify_prediction(self, x, denoised, sigma, is_cache_hit):
        cond, uncond = self.compute_predictions(x, denoised, sigma, is_cache_hit)
        if self.step_reference is None:
            return denoised + STRENGTH * paper.compute_cfg_term(x, cond, uncond, "adaptive")
        return self.step_reference.amplify_prediction(x, denoised, cond, sigma)


def run_reference(
    graph, node_variant, positive=gaussian.POSITIVE, negative=gaussian.NEGATIVE, is_active=lambda step, stream: True
):
    """Run Euler on the stock guider's result, amplified on each step and stream for which `is_active` is true."""
    samples = graph.latent["samples"]
    lengths = [stream[0].numel() for stream in samples.unbind()] if samples.is_nested else [samples.shape[-1]]
    references = [StreamReference(graph, node_variant, index, (positive, negative)) for index in range(len(lengths))]

    def sample(model, x, sigmas, extra_args, **_):
        for step, (sigma, next_sigma) in enumerate(pairwise(sigmas)):
            evaluation_count = gaussian.get_evaluation_count(graph.model)
            predictions = list(model(x, sigma.expand(len(x)), **extra_args).split(lengths, -1))
            is_cache_hit = gaussian.get_evaluation_count(graph.model) == evaluation_count
            for index, (reference, stream) in enumerate(zip(references, x.split(lengths, -1), strict=True)):
                if is_active(step, index) and (index == 0 or node_variant not in AUTO_VARIANTS):
                    amplified = reference.amplify_prediction(stream, predictions[index], sigma.item(), is_cache_hit)
                    predictions[index] = amplified
            x = torch.cat(predictions, -1).float().lerp(x, next_sigma / sigma)
        return x

    return graph.replace(sampler=comfy.samplers.KSAMPLER(sample)).run()


def assert_matches_reference(graph, node_variant, **reference_options):
    result = graph.add_tag(node_variant).run()
    paper.assert_matches(result, run_reference(graph, node_variant, **reference_options), graph.baseline)
