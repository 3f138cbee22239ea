"""References for the step rule's modes, as functions of the prediction and the model call."""

import math
from dataclasses import dataclass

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
class EulerAutoReference:
    """docs/method.md's two terms for Euler and a window from 0 to 1, in closed form.

    It measures nothing: the test states that the sampler is Euler, the cfg, and whether there is an initial image.
    """

    eta: float
    sampling: object
    sigmas: list
    cfg: float
    has_init_image: bool
    is_cfg_pp: bool = False

    def get_alpha(self, sigma):
        return 1 - sigma if gaussian.is_flow(self.sampling) else 1

    def compute_level(self, index):
        alpha = self.get_alpha(self.sigmas[index])
        return 0.05 * clamp_to_unit((alpha / (alpha + self.sigmas[index]) - 0.05) / 0.25)

    def compute_excess(self, index):
        """The excess before step `index`. It takes two steps to tell Euler from a multistep solver."""
        if index == 0:
            return 0
        target = self.compute_level(index) - (0.7 * self.compute_level(0) if index <= 2 else 0)
        # A step may cancel at most 12% of the prediction, which adds 0.12 (1 / q - 1) of the noise.
        sigma, next_sigma = self.sigmas[index - 1 : index + 1]
        inverse_q = sigma * self.get_alpha(next_sigma) / (next_sigma * self.get_alpha(sigma) or math.ulp(0))
        return min(target, self.compute_excess(index - 1) + 0.12 * (inverse_q - 1))

    def amplify_prediction(self, x, denoised, cond, sigma, weights=1.0):
        index = min(range(len(self.sigmas) - 1), key=lambda index: abs(self.sigmas[index] - float(sigma)))
        sigma, next_sigma = self.sigmas[index : index + 2]
        x, denoised = x.double(), denoised.double()
        if next_sigma == 0:
            return denoised
        alpha, next_ratio = self.get_alpha(sigma), next_sigma / self.get_alpha(next_sigma)
        q = next_ratio * alpha / sigma
        added_noise = self.compute_excess(index + 1) - self.compute_excess(index)
        change = added_noise * next_ratio / (1 - q) * (x - alpha * denoised) / sigma
        if not self.has_init_image and not gaussian.is_flow(self.sampling):
            fade = clamp_to_unit(1 - math.log(math.sqrt(sigma * next_sigma) / self.sigmas[0], 0.3))
            gain = 1.0 * min(14.6 / self.sigmas[0], 1) ** 2 * fade * clamp_to_unit((q - 0.5) / 0.2)
            gain /= self.cfg / (1 - q) if self.is_cfg_pp else self.cfg
            change += gain * (denoised - paper.project_vector(denoised, x, weights)) if gain >= 0.01 else 0
        return denoised + (self.eta - 1) / 0.1 * change


def clamp_to_unit(value):
    return min(max(value, 0), 1)
