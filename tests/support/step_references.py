"""References for the step rule's modes, as functions of the prediction and the model call."""

import logging
from dataclasses import dataclass

import torch

from tools.host import call_node

from . import gaussian, paper


@dataclass
class PaperReference:
    eta: float

    def amplify_prediction(self, x, denoised, cond, sigma, weights=1.0):
        """Apply the rule to a step that ends at sigma 0, whose result is the prediction itself."""
        return paper.apply_step_rule(x, denoised, self.eta, weights=weights)


@dataclass
class BalancedReference:
    eta: float

    def amplify_prediction(self, x, denoised, cond, sigma, weights=1.0):
        return paper.apply_balanced_rule(x, denoised, cond, self.eta, weights=weights)


@dataclass
class AutoReference:
    """D + c (D - D_previous) + g T(D) in float64, with the weights of a plain run. It holds none of our constants.

    So a match shows that a graph has the plain run's strength. test_auto.py checks the weights themselves.
    """

    weights_by_sigma: dict
    previous: object = None

    def compute_motion_term(self, denoised, sigma):
        previous, self.previous = self.previous, denoised.double()
        return 0 if previous is None else self.get_weights(sigma)[0] * (denoised - previous)

    def compute_shapes_term(self, x, denoised, sigma, weights=1.0):
        return self.get_weights(sigma)[1] * (denoised - paper.project_vector(denoised, x, weights))

    def get_weights(self, sigma):
        return self.weights_by_sigma[min(self.weights_by_sigma, key=lambda key: abs(key - float(sigma)))]

    def amplify_prediction(self, x, denoised, cond, sigma, weights=1.0):
        return (
            denoised + self.compute_motion_term(denoised, sigma) + self.compute_shapes_term(x, denoised, sigma, weights)
        )


def fit_auto_weights(sampler, model_sampling, sigmas, cfg, has_init_image=False):
    """Return c and g by sigma, fitted to the predictions that `sampler`, which has auto, gets from a random model."""
    generator = torch.Generator().manual_seed(0)
    shape = (1, 4, 4, 4)
    calls = []
    results = []

    def predict_randomly(args):
        denoised = torch.randn(shape, generator=generator).to(args["input"].device)
        calls.append((args["input"].double(), denoised.double()))
        return denoised

    model = gaussian.create_model().clone()
    model.add_object_patch("model_sampling", model_sampling)
    model.set_model_sampler_post_cfg_function(predict_randomly)
    guider = call_node("CFGGuider", model=model, positive=gaussian.positive, negative=gaussian.negative, cfg=cfg)
    noise, image = torch.randn(2, *shape, generator=generator)
    logging.disable(logging.WARNING)  # A test reads only its own run's report.
    try:
        guider.sample(noise, image * has_init_image, sampler, sigmas, callback=lambda _, d, *__: results.append(d))
    finally:
        logging.disable(logging.NOTSET)

    weights = []
    for (x, denoised), (_, previous), result in zip(calls, calls[:1] + calls, results, strict=False):
        terms = torch.stack([denoised - previous, denoised - paper.project_vector(denoised, x)]).flatten(1).T
        change = (result - denoised).ravel()
        solution = torch.linalg.pinv(terms) @ change
        torch.testing.assert_close(terms @ solution, change, atol=1e-5, rtol=0, msg="auto added a third term")
        weights.append(solution.tolist())
    return dict(zip(sigmas.tolist(), weights, strict=False))
